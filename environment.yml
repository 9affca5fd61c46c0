# Everything that building layerprof needs. tools/make_env.py installs it into .env/build.
name: layerprof
channels:
  - conda-forge
dependencies:
  # g++ 12 and glibc 2.28, so that what we build loads under an ordinary system's libraries.
  - gxx_linux-64 12.*
  - sysroot_linux-64 2.28.*
  - cmake >=3.28,<5
  - ninja >=1.11,<2
  - python 3.12.*
  - pip
  - scikit-build-core >=0.11,<2
  - onnxruntime-cpp ==1.24.2 *cpu*
  - libonnx >=1.22,<1.23
  - cli11 >=2.5,<3
  - fmt >=11,<13
  - libhwy >=1.3,<2
  - libsqlite ==3.53.3  # Most builds bring 40 MB of ICU, and this one does not.
  - libunistring >=0.9.10,<2
  - libutf8proc >=2.10,<3
  - miniz >=3,<4
  - simdjson >=4,<5
  - zlib >=1.3,<2
  - gtest >=1.15,<2
  - rapidcheck 2023.4.*
