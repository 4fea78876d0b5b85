//! Plugins: loading them, and what every host does for them.

pub(crate) mod context;
pub(crate) mod delivery;
pub(crate) mod live;
mod load;
pub(crate) mod retirement;

use std::path::PathBuf;
use std::sync::Mutex;

use abi_stable::std_types::{ROption, RString};
use rocscope_plugin::OperationSet;
use rocscope_plugin::abi::{ContextFlags, ModuleRef, RawContext};

pub use load::{LoadError, check_folder, load};

use crate::os::lock;

const BUFFER_BYTES: std::ops::RangeInclusive<u64> = 4 << 10..=1 << 30;

/// A plugin's file, and the options that the user gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PluginSpec {
    /// The library.
    pub path: PathBuf,
    /// `KEY=VALUE,...`
    pub options: String,
}

/// A plugin that is ready to start.
pub struct LoadedPlugin {
    /// What it exports.
    pub module: ModuleRef,
    /// What the user told it.
    pub options: Options,
}

impl LoadedPlugin {
    /// The plugin's name.
    pub fn name(&self) -> &'static str {
        self.module.name().as_str()
    }
}

/// A plugin's options. They remember which were asked for, so that a misspelt one is noticed.
#[derive(Default)]
pub struct Options(Mutex<Vec<Setting>>);

struct Setting {
    key: String,
    value: String,
    is_read: bool,
}

impl Options {
    /// Reads `KEY=VALUE,...`, where a bare `KEY` means `KEY=true`.
    pub fn parse(text: &str) -> Self {
        let given = text.split(',').map(str::trim).filter(|option| !option.is_empty());
        given.map(|option| option.split_once('=').unwrap_or((option, "true"))).collect()
    }

    /// The value that was last given for a key.
    pub fn get(&self, key: &str) -> ROption<RString> {
        let mut value = ROption::RNone;
        for setting in lock(&self.0).iter_mut().filter(|setting| setting.key == key) {
            setting.is_read = true;
            value = ROption::RSome(setting.value.as_str().into());
        }
        value
    }

    /// A warning for each key that was never asked for.
    pub fn complaints(&self) -> Vec<String> {
        let settings = lock(&self.0);
        let unread = settings.iter().filter(|setting| !setting.is_read);
        unread
            .map(|setting| format!("has no option `{}`; check its spelling", setting.key))
            .collect()
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Options {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let setting = |(key, value): (K, V)| Setting {
            key: key.as_ref().trim().to_owned(),
            value: value.as_ref().to_owned(),
            is_read: false,
        };
        Self(Mutex::new(pairs.into_iter().map(setting).collect()))
    }
}

/// What a context subscribes to, and how.
pub struct Subscriptions {
    /// Operations that it wants callbacks for.
    pub callbacks: OperationSet,
    /// Operations that it wants records of.
    pub records: OperationSet,
    /// The size of each thread's buffer, a power of two.
    pub buffer_bytes: usize,
    /// The rest.
    pub flags: ContextFlags,
}

impl TryFrom<RawContext<'_>> for Subscriptions {
    type Error = RString;

    fn try_from(raw: RawContext<'_>) -> Result<Self, RString> {
        if !BUFFER_BYTES.contains(&raw.buffer_bytes) {
            return Err(format!(
                "a buffer of {} bytes is not between 4 KiB and 1 GiB",
                raw.buffer_bytes
            )
            .into());
        }
        Ok(Self {
            callbacks: OperationSet::from_words(&raw.callbacks),
            records: OperationSet::from_words(&raw.records),
            buffer_bytes: raw.buffer_bytes.next_power_of_two() as usize,
            flags: ContextFlags::from_bits_truncate(raw.flags),
        })
    }
}
