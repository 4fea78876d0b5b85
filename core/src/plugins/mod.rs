//! Plugins: loading them, and hosting them inside a traced process.
//!
//! | Module | Holds |
//! |---|---|
//! | `load`, `options`, `subscriptions`, `ticks` | What the replay host shares with the live one |
//! | `life_cycle`, `instance`, `presence` | Starting a plugin, calling into it, and finishing it |
//! | `host` | The functions that a plugin calls |
//! | `context`, `subscribers` | A plugin's contexts, and those that take part in one event |
//! | `delivery`, `retirement` | Handing records to a plugin, and telling it when an id is done with |
//! | `verdict` | Telling the launcher of a finding or a failure |

pub(crate) mod context;
pub(crate) mod delivery;
mod host;
pub(crate) mod instance;
pub(crate) mod life_cycle;
mod load;
mod options;
pub(crate) mod presence;
pub(crate) mod retirement;
pub(crate) mod subscribers;
mod subscriptions;
mod ticks;
mod verdict;
mod wants;

use rocscope_plugin::abi::ModuleRef;

pub use self::load::{LoadError, check_folder, load};
pub use self::options::Options;
pub use self::subscriptions::Subscriptions;
pub use self::ticks::TickSchedule;
pub use self::verdict::fail_run;
pub use crate::settings::PluginSpec;

/// A plugin that is ready to start.
pub struct LoadedPlugin {
    /// What the plugin's library exports.
    pub module: ModuleRef,
    /// The options that the user gave the plugin.
    pub options: Options,
}

impl LoadedPlugin {
    /// The plugin's name.
    pub fn name(&self) -> &'static str {
        self.module.name().as_str()
    }

    /// The spelling and the meaning of each option that the plugin declares.
    pub fn declared_options(&self) -> Vec<(&'static str, &'static str)> {
        let declared = self.module.options().map_or(&[][..], |options| options.as_slice());
        declared.iter().map(|option| (option.0.as_str(), option.1.as_str())).collect()
    }
}
