//! The things that records refer to by id: agents, queues, streams, code objects and kernels.

use std::borrow::Cow;
use std::ops::Deref;

use crate::{
    AgentInfo, CodeObjectInfo, CodeObjectOp, KernelInfo, Process, QueueInfo, Record, Result,
    StreamInfo, demangle,
};

/// Something that records refer to by id. It dereferences to its payload.
#[derive(Clone, Copy, Debug)]
pub struct Definition<P> {
    pub(crate) info: P,
    pub(crate) record: Record<'static>,
    pub(crate) process: Process,
}

/// A CPU or a GPU.
pub type Agent = Definition<AgentInfo>;
/// An HSA queue.
pub type Queue = Definition<QueueInfo>;
/// GPU code that was loaded for one agent.
pub type CodeObject = Definition<CodeObjectInfo>;
/// A kernel.
pub type Kernel = Definition<KernelInfo>;
/// A HIP stream.
pub type Stream = Definition<StreamInfo>;

impl<P> Definition<P> {
    /// The record that announced it.
    pub fn record(&self) -> Record<'static> {
        self.record
    }

    /// A text that holds several has a NUL between each two.
    pub(crate) fn text_parts(&self) -> impl Iterator<Item = Cow<'static, str>> + use<P> {
        self.record.text_bytes().split(|byte| *byte == 0).map(String::from_utf8_lossy)
    }

    pub(crate) fn text_part(&self, index: usize) -> Cow<'static, str> {
        self.text_parts().nth(index).unwrap_or_default()
    }
}

impl<P> Deref for Definition<P> {
    type Target = P;

    fn deref(&self) -> &P {
        &self.info
    }
}

impl Agent {
    /// A GPU's architecture, such as `gfx942`, or a CPU's model.
    pub fn name(&self) -> Cow<'static, str> {
        self.text_part(0)
    }

    /// The name that it is sold under.
    pub fn product_name(&self) -> Cow<'static, str> {
        self.text_part(1)
    }

    /// All that the driver and the runtime say of it, such as `simd_count` and `gfx_target_version`.
    /// Every column of rocprofv3's `agent_info` is among the names, in lower case.
    pub fn properties(&self) -> Vec<(String, String)> {
        let pair = |line: &str| {
            line.split_once(' ').map(|(name, value)| (name.to_owned(), value.to_owned()))
        };
        self.text_part(2).lines().filter_map(pair).collect()
    }
}

impl CodeObject {
    /// Where it was loaded from: `file://PATH#offset=N&size=N` or `memory://PID#offset=N&size=N`.
    pub fn uri(&self) -> Cow<'static, str> {
        self.record.text()
    }

    /// Whether it has not been unloaded.
    pub fn is_loaded(&self) -> bool {
        self.process.find::<CodeObjectInfo>(CodeObjectOp::Unload, self.id).is_none()
    }

    /// Its kernels.
    pub fn kernels(&self) -> Vec<Kernel> {
        let mut kernels = self.process.kernels();
        kernels.retain(|kernel| kernel.code_object_id == self.id);
        kernels
    }

    /// Its ELF file, read from where the program had it. That always works in the callback for its
    /// load. Later, or in a replay, it is an error if those bytes are gone or have changed.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let bytes = self.process.host.abi.code_object_bytes(self.process.index, self.id);
        Ok(bytes.into_result().map_err(String::from)?.into_vec())
    }
}

impl Kernel {
    /// Its symbol, such as `_Z5scalePff.kd`.
    pub fn symbol(&self) -> Cow<'static, str> {
        self.record.text()
    }

    /// Its demangled name, such as `scale(float*, float)`. Each call demangles anew.
    pub fn name(&self) -> String {
        demangle::full_name(&self.symbol())
    }

    /// Its name without result and parameters, and with long template arguments left out, such as
    /// `scale` or `assign<float>`.
    pub fn short_name(&self) -> String {
        demangle::short_name(&self.symbol())
    }
}
