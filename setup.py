"""Builds the C extension. The metadata is in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            "tfx_audio.native._kernels",
            sorted(glob("tfx_audio/native/*.c")),
            depends=sorted(glob("tfx_audio/native/*.h")),
            extra_compile_args=["-O3", "-ffp-contract=fast", "-fvisibility=hidden", "-pthread"],
            extra_link_args=["-pthread"],
            libraries=["m"],
            # With no compiler the install goes on, and NumPy does the work.
            optional=True,
        )
    ]
)
