//! Programs traced from end to end by the `rocscope` command.
