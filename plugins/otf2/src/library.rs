//! The plugin as a library of its own, whose one exported symbol would clash in the command.

rocscope_plugin::export_plugin!(rocscope_otf2::Otf2, "otf2");
