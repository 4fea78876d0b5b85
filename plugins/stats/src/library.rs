//! The plugin as a library of its own. It is apart because each such library exports one symbol,
//! which would clash in the command, where several plugins are linked.

rocscope_plugin::export_plugin!(rocscope_stats::Stats, "stats");
