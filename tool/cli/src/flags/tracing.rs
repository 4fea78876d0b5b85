//! The flags that choose what to record. They are rocprofv3's, with its optional values.

use clap::Args;

use rocscope_plugin::{Domain, KernelDispatchOp, MemoryOp, OperationSet, Table};

use crate::flags::switch::Switch;

macro_rules! switches {
    ($( $(#[doc = $help:literal])+ $name:ident $($short:literal)?; )*) => {
        #[derive(Args)]
        #[command(next_help_heading = "What to record (each also takes =yes or =no)")]
        pub(crate) struct Selection {$(
            $(#[doc = $help])+
            #[arg(long, $(short = $short,)? switch())]
            $name: Option<bool>,
        )*}

        impl Selection {
            fn asks_for_something(&self) -> bool {
                [$(self.$name),*].contains(&Some(true))
            }
        }
    };
}

switches! {
    /// HIP's runtime calls, kernels, memory and markers; the default
    runtime_trace 'r';
    /// Everything
    sys_trace 's';
    /// Kernel dispatches
    kernel_trace;
    /// Asynchronous copies, and those that HIP makes with kernels
    memory_copy_trace;
    /// Allocations and frees, of virtual memory too
    memory_allocation_trace;
    /// Queues' scratch memory
    scratch_memory_trace;
    /// ROCTx marks and ranges
    marker_trace;
    /// All HIP calls
    hip_trace;
    /// The hip* calls
    hip_runtime_trace;
    /// The __hip* calls that the compiler makes
    hip_compiler_trace;
    /// All HSA calls
    hsa_trace;
    /// The calls of the HSA specification
    hsa_core_trace;
    /// The hsa_amd_* calls
    hsa_amd_trace;
    /// HSA's image calls
    hsa_image_trace;
    /// HSA's finalizer calls
    hsa_finalizer_trace;
}

impl Selection {
    /// The operations to store.
    pub(crate) fn operations(&self) -> OperationSet {
        let chosen = self.choices().into_iter().filter(|(_, is_chosen, _)| *is_chosen);
        chosen.map(|(.., operations)| operations).collect::<OperationSet>().with(Domain::Plugin)
    }

    /// Each of the narrowest flags, whether it is on, and what it stands for. The narrowest that is
    /// given decides.
    pub(crate) fn choices(&self) -> [(&'static str, bool, OperationSet); 11] {
        use MemoryOp::{
            Allocate, Free, ScratchAllocate, ScratchFree, ScratchReclaim, VirtualAllocate,
            VirtualFree,
        };
        macro_rules! choices {
            ($( $flag:ident or $otherwise:expr => $operations:expr; )*) => {
                [$( (stringify!($flag), self.$flag.unwrap_or($otherwise), $operations.into()) ),*]
            };
        }
        let everything = self.sys_trace.unwrap_or(false);
        let runtime = self.runtime_trace.unwrap_or(everything || !self.asks_for_something());
        let hsa = self.hsa_trace.unwrap_or(everything);
        choices! {
            memory_copy_trace or runtime => MemoryOp::Copy;
            memory_allocation_trace or runtime => [Allocate, Free, VirtualAllocate, VirtualFree];
            scratch_memory_trace or runtime => [ScratchAllocate, ScratchFree, ScratchReclaim];
            kernel_trace or runtime => KernelDispatchOp::Complete;
            marker_trace or runtime => Domain::Marker;
            hip_runtime_trace or self.hip_trace.unwrap_or(runtime) => Table::HipRuntime;
            hip_compiler_trace or self.hip_trace.unwrap_or(everything) => Table::HipCompiler;
            hsa_core_trace or hsa => Table::HsaCore;
            hsa_amd_trace or hsa => Table::HsaAmd;
            hsa_image_trace or hsa => Table::HsaImage;
            hsa_finalizer_trace or hsa => Table::HsaFinalizer;
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use rocscope_plugin::{HipOp, HsaOp, MarkerCoreOp, Operation};

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        selection: Selection,
    }

    #[test]
    fn the_narrowest_flag_decides() {
        let samples: [(&str, Operation); 6] = [
            ("kernel", KernelDispatchOp::Complete.into()),
            ("marker", MarkerCoreOp::MarkA.into()),
            ("hip", HipOp::Malloc.into()),
            ("compiler", HipOp::RegisterFunction.into()),
            ("hsa", HsaOp::SignalCreate.into()),
            ("amd", HsaOp::AmdMemoryFill.into()),
        ];
        let cases = [
            ("", "kernel marker hip"),
            ("--kernel-trace", "kernel"),
            ("--hip-trace", "hip compiler"),
            ("--marker-trace=no", "kernel hip"),
            ("-s", "kernel marker hip compiler hsa amd"),
            ("--sys-trace --hsa-trace=no", "kernel marker hip compiler"),
            ("-s --hsa-trace off --hsa-amd-trace y", "kernel marker hip compiler amd"),
        ];
        for (flags, expected) in cases {
            let set = Flags::parse_from(std::iter::once("run").chain(flags.split_whitespace()))
                .selection
                .operations();
            let chosen: Vec<&str> = samples
                .iter()
                .filter(|(_, sample)| set.contains(*sample))
                .map(|(name, _)| *name)
                .collect();
            assert_eq!(chosen.join(" "), expected, "{flags}");
        }
    }
}
