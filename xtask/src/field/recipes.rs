//! What is installed for each module of `tests/field`.

use super::placeholder::Placeholder;

/// Debian's unstable suite, which has ROCm 6.4.
const SID: &str = "sid";
/// The suite that has ROCm 7.2. It takes all else from sid.
const EXPERIMENTAL: &str = "experimental";
pub(super) const SUITES: &[&str] = &[SID, EXPERIMENTAL];

/// What `tests/field/enter` and the tests' scripts need in every root.
pub(super) const BASE_PACKAGES: &[&str] = &["dash", "coreutils", "iproute2"];

/// The Python that the wheels' hashes are for.
pub(super) const PYTHON_VERSION: &str = "3.14";

/// The contents of one root.
#[derive(Debug, Hash)]
pub(super) struct Recipe {
    /// The module of `tests/field` that runs in it.
    pub(super) name: &'static str,
    /// The suite that its packages come from, if that suite has them.
    pub(super) suite: &'static str,
    /// Debian's packages. What they depend on is installed too.
    pub(super) packages: &'static [&'static str],
    /// PyPI's packages, with all that they depend on.
    pub(super) wheels: &'static [Wheel],
    pub(super) placeholders: &'static [Placeholder],
}

#[derive(Debug, Hash)]
pub(super) struct Wheel {
    pub(super) name: &'static str,
    pub(super) version: &'static str,
    pub(super) sha256: &'static str,
}

const EMPTY: Recipe =
    Recipe { name: "", suite: EXPERIMENTAL, packages: &[], wheels: &[], placeholders: &[] };

pub(super) const RECIPES: &[Recipe] = &[
    Recipe {
        name: "llama",
        suite: SID,
        packages: &["llama.cpp-tools", "libggml0-backend-hip", "python3-gguf"],
        ..EMPTY
    },
    Recipe { name: "rccl", packages: &["librccl-dev", "libroctx-dev", "hipcc"], ..EMPTY },
    Recipe {
        name: "openmp",
        packages: &[
            "clang-21",
            "clang-tools-21",
            "lld-21",
            "liboffload-21-dev",
            "libomp-21-dev",
            "libhsa-runtime-dev",
        ],
        ..EMPTY
    },
    Recipe { name: "kokkos", suite: SID, packages: &["libkokkos-dev", "g++"], ..EMPTY },
    CUPY,
    TRITON,
    JAX,
    Recipe { name: "rocblas", packages: &["librocblas5-bench"], ..EMPTY },
    Recipe { name: "clpeak", packages: &["clpeak", "rocm-opencl-icd"], ..EMPTY },
    Recipe { name: "isolation", packages: &["bash"], ..EMPTY },
];

const NUMPY: Wheel = Wheel {
    name: "numpy",
    version: "2.5.5",
    sha256: "c48960d420e90cf305cb1fde0d4e6082cc90512cda87a9acf0b6e04e91cf4abe",
};

const CUPY: Recipe = Recipe {
    name: "cupy",
    suite: EXPERIMENTAL,
    // CuPy compiles its kernels as it runs, with the headers that hipcc finds.
    packages: &[
        "python3.14",
        "hipcc",
        "libhiprtc-builtins7",
        "libhipcub-dev",
        "librocthrust-dev",
        "libhipblas3",
        "libhipfft0",
        "libhiprand1",
        "libroctx64-4",
    ],
    wheels: &[
        NUMPY,
        Wheel {
            name: "cupy-rocm-7-0",
            version: "14.2.0",
            sha256: "ca39266fd9d2d24260bdd95e149048540a3c31c58fa75de65b2bdd97d55412aa",
        },
    ],
    // Debian has no roctracer.
    placeholders: &[Placeholder {
        soname: "libroctracer64.so.4",
        needed_by: "cupy_backends/cuda/api/runtime.cpython-314-x86_64-linux-gnu.so",
        prefix: Some("roctracer_"),
        versions: &["ROCTRACER_4.0"],
    }],
};

const TRITON: Recipe = Recipe {
    name: "triton",
    // Triton compiles its launcher, a Python extension, as it runs.
    packages: &["python3.14", "libpython3.14-dev", "clang-22", "libamdhip64-dev"],
    wheels: &[Wheel {
        name: "triton",
        version: "3.9.0",
        sha256: "5e52ab4e2f1d64f0ac494c9aa723697b793f81a91c4cae4c36608ca0bc4267bf",
    }],
    ..EMPTY
};

const JAX: Recipe = Recipe {
    name: "jax",
    suite: EXPERIMENTAL,
    packages: &["python3.14", "librocblas5", "librccl1", "libhipfft0"],
    wheels: &[
        NUMPY,
        Wheel {
            name: "scipy",
            version: "1.18.1",
            sha256: "ac0333bdf38309aa3dcbe7e3fa7ea29e7a2c37c6ea306a757b700ded8e4596ad",
        },
        Wheel {
            name: "ml-dtypes",
            version: "0.7.0",
            sha256: "d0e87fdd2d380fa32f45e117687070b0e312b9f9a431bb0555edcd3a7821cb1d",
        },
        Wheel {
            name: "opt-einsum",
            version: "3.4.0",
            sha256: "69bb92469f86a1565195ece4ac0323943e83477171b91d24c35afe028a90d7cd",
        },
        Wheel {
            name: "jax",
            version: "0.12.0",
            sha256: "758dd93b8c0682572fc9211da0e9441f73a9522ab315a4c9dbdd14673416f809",
        },
        Wheel {
            name: "jaxlib",
            version: "0.12.0",
            sha256: "2f98ba66694e8f22277ad5bb7914882370ec7f9034f90db21ad0e3db9f1b6863",
        },
        Wheel {
            name: "jax-rocm7-pjrt",
            version: "0.12.0",
            sha256: "4551d0714523355f2946ca1958c3f584e95661e467a641d36b726f718a1c7934",
        },
        Wheel {
            name: "jax-rocm7-plugin",
            version: "0.12.0",
            sha256: "78dc11a0e209a3fc744c011321d0a0210cb43ff7e9e7723984543da92dc0744c",
        },
    ],
    placeholders: &[
        // Debian has none of these, or not in this version.
        for_xla("librocprofiler-sdk.so.1", Some("rocprofiler_"), &[]),
        for_xla("libamd_smi.so.26", Some("amdsmi_"), &["AMDSMI_1"]),
        for_xla("librocm_sysdeps_drm.so.2", None, &["AMDROCM_SYSDEPS_1.0"]),
        for_xla("librocm_sysdeps_drm_amdgpu.so.1", None, &["AMDROCM_SYSDEPS_1.0"]),
        for_xla(
            "librocm_sysdeps_numa.so.1",
            Some("numa_available"),
            &["AMDROCM_SYSDEPS_1.0_libnuma_1.1", "AMDROCM_SYSDEPS_1.0_libnuma_1.2"],
        ),
        // Debian's take a gigabyte, and the test has no convolution and multiplies with rocBLAS.
        for_xla("libMIOpen.so.1", Some("miopen"), &[]),
        for_xla("libhipblaslt.so.1", Some("hipblasLt"), &[]),
    ],
};

const fn for_xla(
    soname: &'static str,
    prefix: Option<&'static str>,
    versions: &'static [&'static str],
) -> Placeholder {
    Placeholder { soname, needed_by: "jax_plugins/xla_rocm7/xla_rocm_plugin.so", prefix, versions }
}
