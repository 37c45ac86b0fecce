# What jobs run in under `--sdm conda`, extras included. The pins equal those in requirements.txt;
# Snakemake copies this file elsewhere, so it cannot refer to that one.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - ai-edge-litert==2.5.1
      - av==19.2.0
      - filelock==4.8.0
      - flatbuffers==26.12.11
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - ml-dtypes==0.7.0
      - numba==0.68.1
      - numpy==2.5.5
      - onnxruntime==1.32.0
      - opencv-python-headless==5.1.0.95
      - opensmile==2.6.0
      - pandas==3.1.2
      - praatio==6.2.2
      - psutil==7.2.2
      - py-feat==2.1.5
      - pyarrow==27.0.0
      - pydantic==2.14.4
      - pympi-ling==1.71
      - python-calamine==0.12.0
      - pyyaml==6.0.5
      - safetensors==0.8.0
      - scikit-learn==1.10.0
      - scipy==1.18.1
      - silero-vad==6.3
      - soundfile==0.14.0
      - soxr==1.2.0
      - torch==2.16.0
      - torchcodec==1.0.0
      - torchvision==0.29.2
      - tqdm==4.70.2
      - transformers==5.27.1
