from setuptools import find_packages, setup

setup(
    packages=[*find_packages("engine"), "otoloop.configs", "otoloop.devices", "otoloop.include"],
    package_dir={
        "otoloop": "engine/otoloop",
        "otoloop.configs": "configs",
        "otoloop.devices": "devices",
        "otoloop.include": "kernels/include",
    },
    cffi_modules=["kernels/build.py:ffi"],
    package_data={
        "": [
            "*.yaml",
            "*.flac",
            "*.html",
            "*.css",
            "*.js",
            "*.txt",
            "*.npz",
            "otoloop_plugin.h",
            "py.typed",
        ],
        "otoloop.console": ["page/*"],
    },
)
