//! HIP's functions: a struct of arguments for each, and the enums that they use.

use crate::value::*;

include!("generated/hip.rs");
