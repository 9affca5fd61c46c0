layerprof_library(report
  SOURCES
    csv.cpp
    fields.cpp
    figures.cpp
    flat_views.cpp
    formats.cpp
    json.cpp
    layer_view.cpp
    markdown.cpp
    outline.cpp
    sections.cpp
    sweep_view.cpp
    table.cpp
    terminal_text.cpp
    text.cpp
    text_table.cpp
  USES layerprof::analyze)
