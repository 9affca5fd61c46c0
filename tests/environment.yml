# Where the Python tests, the examples and the benchmarks run: layerprof's wheel is installed here
# beside a PyTorch and an ONNX Runtime that it was not built with, as on a user's machine.
name: layerprof-test
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - pip
  - pytorch-cpu 2.10.*
  - torchvision 0.25.* *cpu*
  - pip:
      - onnxruntime>=1.24.2,<1.25
      - onnx>=1.22,<1.23
      - onnxscript>=0.7,<0.8
      - huggingface_hub>=0.30,<2
      - transformers>=4.50,<6
      - pandas>=2,<4
      - piper-tts>=1.3,<2
      - playwright>=1.50,<2
      - pytorch_wavelets==1.3.0
      - PyWavelets>=1.6,<2
      - pytest>=8,<10
      - mypy>=1.15,<3
      - ruff>=0.15,<0.17
      - types-PyYAML>=6,<7
