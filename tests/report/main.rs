//! `rocscope report` and `rocscope diff`, on programs whose faults are known.

mod causes;
mod commands;
mod page;
mod planted;
mod untraced;
