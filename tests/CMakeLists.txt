find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

