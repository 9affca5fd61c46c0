# Where the engine is timed beside its peers. PyTorch exports the models and carries oneDNN; pnnx is
# ncnn's converter.
name: layerprof-bench
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - pip
  - pytorch-cpu 2.10.*
  - torchvision 0.25.* *cpu*
  - pip:
      - onnxruntime>=1.26,<1.27  # The first with a DeformConv.
      - onnx>=1.22,<1.23
      - openvino>=2025,<2027
      - ncnn>=1.0.20250503,<1.1
      - pnnx>=20250403
      - huggingface_hub>=0.30,<2
      - transformers>=4.50,<6
      - gguf>=0.17,<1
      - scikit-image>=0.24,<1  # For its photographs.
