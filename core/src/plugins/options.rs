//! The options that the user gives a plugin.

use std::sync::Mutex;

use abi_stable::std_types::{ROption, RString};

use crate::os::lock;

/// A plugin's options. They remember which keys the plugin has read, so that a misspelt one is noticed.
#[derive(Default)]
pub struct Options(Mutex<Vec<Setting>>);

struct Setting {
    key: String,
    value: String,
    is_read: bool,
}

impl Options {
    /// Parses `KEY=VALUE,...`, where a bare `KEY` means `KEY=true`.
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

    /// A warning for each key that the plugin has never read. It lists the `declared` options.
    pub fn complaints(&self, declared: &[(&str, &str)]) -> Vec<String> {
        let spellings = Vec::from_iter(declared.iter().map(|(spelling, _)| *spelling));
        let advice = if spellings.is_empty() {
            "check its spelling".to_owned()
        } else {
            format!("its options are {}", spellings.join(", "))
        };
        let settings = lock(&self.0);
        let unread = settings.iter().filter(|setting| !setting.is_read);
        unread.map(|setting| format!("has no option `{}`; {advice}", setting.key)).collect()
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
