find_package(absl CONFIG REQUIRED)

file(GLOB page_files CONFIGURE_DEPENDS html/page/*)
add_custom_command(OUTPUT page_files.cpp
  COMMAND "${CMAKE_COMMAND}" -D "FOLDER=${CMAKE_CURRENT_SOURCE_DIR}/html/page"
    -D OUTPUT=page_files.cpp -P "${CMAKE_CURRENT_SOURCE_DIR}/html/embed.cmake"
  DEPENDS html/embed.cmake ${page_files}
  VERBATIM)

layerprof_library(report
  SOURCES
    backend_view.cpp
    category_view.cpp
    comparison_view.cpp
    csv.cpp
    fields.cpp
    figures.cpp
    finding_lists.cpp
    flat_views.cpp
    formats.cpp
    generation_view.cpp
    group_view.cpp
    html/contrasts.cpp
    html/generation_data.cpp
    html/html.cpp
    html/result_data.cpp
    html/run_data.cpp
    html/timeline_data.cpp
    html/tree.cpp
    json.cpp
    layer_view.cpp
    markdown.cpp
    memory_view.cpp
    memory_words.cpp
    outline.cpp
    rank_view.cpp
    sections.cpp
    sweep_view.cpp
    table.cpp
    terminal_text.cpp
    text.cpp
    text_table.cpp
    torchprof.cpp tuning_view.cpp
    trace/layout.cpp
    trace/excerpt.cpp
    trace/trace.cpp
    "${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp"
  USES layerprof::analyze
  PRIVATE absl::strings)
add_subdirectory(nvprof)
