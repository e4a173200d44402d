# PyTorch, which Optuna's GP sampler needs, comes from conda-forge because PyPI's Linux build requires CUDA libraries.
channels: [conda-forge]
dependencies:
  - python=3.14
  - pip
  - pytorch-cpu>=2.10
  - pip:
      - coco-experiment==2.8.4
      - greenlet==3.5.6
      - optuna==5.1.0
      - scikit-learn==1.10.0
      - scipy==1.18.1
