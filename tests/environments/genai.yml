# Exports language models with onnxruntime-genai's builder, which brings its own ONNX Runtime.
name: layerprof-genai
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - pip
  - pytorch-cpu 2.10.*
  - pip:
      - onnxruntime-genai
      - onnx
      - onnx_ir
      - tqdm
      - transformers>=5,<6
