//! Systems on which a tool is watched and ended, but not confined.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::Plan;

pub(super) fn this_program() -> io::Result<PathBuf> {
    env::current_exe()
}

pub(super) struct Sandbox;

impl Sandbox {
    pub(super) fn prepare(_: &Plan, _: &Path) -> Result<Self> {
        Ok(Self)
    }

    pub(super) fn enter(&self, _: &Plan) -> Result<(Vec<String>, Option<String>)> {
        let shortfall = "tools are confined only on Linux, so here they can reach all that you can";
        Ok((Vec::new(), Some(shortfall.to_owned())))
    }
}
