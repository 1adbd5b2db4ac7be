from setuptools import find_packages, setup

setup(
    packages=[*find_packages("engine"), "otoloop.configs", "otoloop.devices"],
    package_dir={
        "otoloop": "engine/otoloop",
        "otoloop.configs": "configs",
        "otoloop.devices": "devices",
    },
    cffi_modules=["kernels/build.py:ffi"],
    package_data={"": ["*.yaml", "*.flac", "*.html", "*.css", "py.typed"]},
)
