//! What a plugin's author meets: the manual, a new crate, loading, and the example plugins.

mod examples;
mod loading;
mod new_crate;
mod user;
