//! The operations that are not functions, a module for each domain.
//!
//! Their numbers are in saved traces and in built plugins, so a list only grows at its end.

pub(crate) mod system {
    operations! { System;
        /// The things that other events refer to.
        enum SystemOp {
            /// The process itself: [`ProcessInfo`](crate::ProcessInfo).
            0 Process "process";
            /// A CPU or GPU: [`AgentInfo`](crate::AgentInfo).
            1 Agent "agent";
            /// A queue was made: [`QueueInfo`](crate::QueueInfo).
            2 QueueCreate "queue-create";
            /// A queue was destroyed: [`QueueInfo`](crate::QueueInfo).
            3 QueueDestroy "queue-destroy";
            /// A HIP stream was made, or first used: [`StreamInfo`](crate::StreamInfo).
            4 Stream "stream";
            /// The program gave something a name through ROCTx: [`NameInfo`](crate::NameInfo).
            5 Name "name";
            /// The stored trace stopped taking the whole process's events. What happened until the
            /// next `Resume` is not known. Only a replay has these two.
            6 Pause "pause";
            /// It began to take them again.
            7 Resume "resume";
            /// A GPU has faulted, and the runtime is about to be told: [`Fault`](crate::Fault).
            8 Fault "gpu-fault";
            /// A HIP stream is about to be destroyed: [`StreamInfo`](crate::StreamInfo). It is not
            /// kept in a trace.
            9 StreamDestroy "stream-destroy";
        }
    }
}

pub(crate) mod code_object {
    operations! { CodeObject;
        /// GPU code coming and going.
        enum CodeObjectOp {
            /// A code object was loaded: [`CodeObjectInfo`](crate::CodeObjectInfo).
            0 Load "code-object-load";
            /// It is about to be unloaded: [`CodeObjectInfo`](crate::CodeObjectInfo).
            1 Unload "code-object-unload";
            /// One of its kernels can now be launched: [`KernelInfo`](crate::KernelInfo).
            2 KernelRegister "kernel-register";
            /// The kernel is about to be unloaded: [`KernelInfo`](crate::KernelInfo).
            3 KernelUnregister "kernel-unregister";
            /// What the compiler says of a kernel: [`KernelMetadata`](crate::KernelMetadata). It is
            /// defined when the kernel's arguments are first captured.
            4 KernelMetadata "kernel-metadata";
        }
    }
}

pub(crate) mod kernel_dispatch {
    operations! { KernelDispatch;
        /// The life of a kernel launch. Both carry a [`Dispatch`](crate::Dispatch).
        enum KernelDispatchOp {
            /// The packet was handed to the GPU. It has a callback but no record.
            0 Enqueue "kernel-enqueue";
            /// The kernel has finished. The record's times are the GPU's.
            1 Complete "kernel-complete";
        }
    }
}

pub(crate) mod kernel_arguments {
    operations! { KernelArguments;
        /// The arguments of kernels. Reading them can be slow, so they are a domain of their own.
        enum KernelArgumentsOp {
            /// A kernel was handed to the GPU with these [bytes](crate::Record::argument_bytes):
            /// [`KernelArguments`](crate::KernelArguments).
            0 Capture "kernel-arguments";
        }
    }
}

pub(crate) mod correlation {
    operations! { Correlation;
        /// The end of a correlation id.
        enum CorrelationOp {
            /// No later record or callback bears this record's correlation id. It has a record but no
            /// callback, and is not kept in a trace.
            0 Retire "correlation-retire";
        }
    }
}

pub(crate) mod plugin {
    operations! { Plugin;
        /// Events that plugins add to the trace. They have records, whose text is their name, but no callbacks.
        enum PluginOp {
            /// From [`Host::instant`](crate::Host::instant).
            0 Instant "plugin-instant";
            /// From [`Host::range`](crate::Host::range).
            1 Range "plugin-range";
            /// From [`Host::counter`](crate::Host::counter): [`Counter`](crate::Counter).
            2 Counter "plugin-counter";
            /// From [`Host::report`](crate::Host::report). Its text begins with the plugin's name.
            3 Finding "plugin-finding";
        }
    }
}

pub(crate) mod memory {
    operations! { Memory;
        /// Copies, allocations and scratch memory.
        enum MemoryOp {
            /// An asynchronous copy has finished: [`MemoryCopy`](crate::MemoryCopy).
            0 Copy "memory-copy";
            /// Memory was allocated from HSA, as HIP does too: [`Allocation`](crate::Allocation).
            1 Allocate "memory-allocate";
            /// It was freed: [`Allocation`](crate::Allocation).
            2 Free "memory-free";
            /// Memory was made for mapping into virtual addresses: [`Allocation`](crate::Allocation).
            3 VirtualAllocate "memory-virtual-allocate";
            /// It was released: [`Allocation`](crate::Allocation).
            4 VirtualFree "memory-virtual-free";
            /// A queue stood still while it was given scratch memory: [`Scratch`](crate::Scratch).
            5 ScratchAllocate "scratch-allocate";
            /// It gave back scratch memory that was for one dispatch: [`Scratch`](crate::Scratch).
            6 ScratchFree "scratch-free";
            /// The runtime took its scratch memory back: [`Scratch`](crate::Scratch).
            7 ScratchReclaim "scratch-reclaim";
        }
    }
}

pub(crate) mod dependency {
    operations! { Dependency;
        /// What orders GPU work. All but the last carry a [`Barrier`](crate::Barrier).
        enum DependencyOp {
            /// A stream has come to an event that `hipEventRecord` put there.
            0 EventRecord "event-record";
            /// A stream has waited for an event, as `hipStreamWaitEvent` told it to.
            1 StreamWait "stream-wait";
            /// A stream has waited for a host function, a stream callback or a graph's host node.
            2 HostFunction "host-function";
            /// A queue has waited for anything else, such as its stream's copy, or another stream
            /// that the default stream or a graph's branch depends on.
            3 Barrier "barrier";
            /// All work of a graph's launch has finished: [`GraphSpan`](crate::GraphSpan).
            4 GraphLaunch "graph-launch";
        }
    }
}

pub(crate) mod collective {
    operations! { Collective;
        /// What RCCL's ranks do together. Each carries a [`Collective`](crate::Collective).
        enum CollectiveOp {
            /// `ncclAllReduce` and `ncclAllReduceWithBias`.
            0 AllReduce "all-reduce";
            /// `ncclAllGather`.
            1 AllGather "all-gather";
            /// `ncclReduceScatter`.
            2 ReduceScatter "reduce-scatter";
            /// `ncclBroadcast` and `ncclBcast`.
            3 Broadcast "broadcast";
            /// `ncclReduce`.
            4 Reduce "reduce";
            /// `ncclGather`.
            5 Gather "gather";
            /// `ncclScatter`.
            6 Scatter "scatter";
            /// `ncclAllToAll`.
            7 AllToAll "all-to-all";
            /// `ncclAllToAllv`.
            8 AllToAllV "all-to-all-v";
            /// `ncclSend`.
            9 Send "send";
            /// `ncclRecv`.
            10 Receive "receive";
            /// `mscclRunAlgo`, which runs an algorithm from a file.
            11 Algorithm "msccl-algorithm";
        }
    }
}

pub(crate) mod stack {
    operations! { Stack;
        /// The definitions in which a trace keeps call stacks. They have no callbacks. Read them with
        /// [`Process::frames`](crate::Process::frames).
        enum StackOp {
            /// A stack, as addresses in modules and lines in Python functions.
            0 Stack "stack";
            /// A program or library that stacks pass through.
            1 Module "stack-module";
            /// A Python function that stacks pass through.
            2 PythonFunction "stack-python-function";
        }
    }
}
