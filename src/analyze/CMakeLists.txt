layerprof_library(analyze
  SOURCES
    analyze.cpp
    attach_model.cpp
    backend_changes.cpp
    compiled_mapping.cpp
    layer_table.cpp
    nesting.cpp
    node_kinship.cpp
    node_mapping.cpp
    node_table.cpp
    roofline.cpp
    tally.cpp
    value_classes.cpp
    warnings.cpp
  USES layerprof::graph layerprof::measure layerprof::profile)
