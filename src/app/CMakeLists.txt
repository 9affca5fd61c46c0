layerprof_library(app
  SOURCES
    backends.cpp ceilings_cache.cpp cuda.cpp cuda_log.cpp divergence.cpp file_pattern.cpp
    foreign_model.cpp generate.cpp generation_plan.cpp info.cpp load.cpp model_file.cpp
    onnx_backends.cpp output_errors.cpp outputs.cpp plan_file.cpp profile_folder.cpp run.cpp
    samples.cpp several_models.cpp torch.cpp tune.cpp tune_kernels.cpp tune_precisions.cpp
    tune_settings.cpp
  USES
    layerprof::ceilings layerprof::collect_cupti layerprof::collect_onnx layerprof::collect_torch
    layerprof::report layerprof::report_nvprof layerprof::tune)
