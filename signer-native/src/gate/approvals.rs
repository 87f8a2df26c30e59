//! `.toolstamp/approvals/`: requests, the approvals that answer them, and the spent nonces.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use toolstamp_verifier::{Decision, documents::approval::ApprovalRequest};

use crate::store::{files, project};

const REQUEST: &str = ".request.json";
const APPROVAL: &str = ".approval.json";

pub(super) struct Approvals(PathBuf);

impl Approvals {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub(super) fn find(&self, id: &str) -> Option<Vec<u8>> {
        files::read(&self.0.join(format!("{id}{APPROVAL}"))).ok()
    }

    /// Leaves a request for a person, and says in the decision where it is or why it is not.
    pub(super) fn file(
        &self,
        request: &ApprovalRequest,
        decision: &mut Decision,
    ) -> Option<PathBuf> {
        let path = self.0.join(format!("{}{REQUEST}", request.id()));
        let written = files::create_folder(&self.0)
            .and_then(|()| files::write_atomically(&path, &serde_json::to_vec(request)?, 0o600));
        decision.detail += &match &written {
            Ok(()) => format!(
                "; ask them to run `toolstamp approve {}`, then make the same call again",
                files::shown(&path)
            ),
            Err(error) => format!("; the request could not be saved: {error:#}"),
        };
        written.ok().map(|()| path)
    }

    pub(super) fn is_spent(&self, nonce: &str) -> bool {
        let marker = fs::symlink_metadata(self.0.join("used").join(nonce));
        !marker.is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }

    /// Whether this process is the one that spends the nonce. Only one can create its file.
    pub(super) fn claim(&self, nonce: &str) -> Result<bool> {
        let used = self.0.join("used");
        files::create_folder(&used)?;
        match File::create_new(used.join(nonce)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            created => (created.and_then(|_| files::sync_folder(&used)).map(|()| true))
                .with_context(|| format!("cannot mark the approval as used in {}", used.display())),
        }
    }
}

/// Where the approval of the request at this path belongs.
pub(crate) fn approval_beside(request: &Path) -> PathBuf {
    let name = files::name(request);
    let id = name.strip_suffix(REQUEST).map_or_else(|| files::stem(request), str::to_owned);
    request.with_file_name(id + APPROVAL)
}

/// The requests in a folder that have had no approval since they were made.
pub(crate) fn pending_requests(folder: &Path) -> Result<Vec<PathBuf>> {
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let mut requests = project::list(folder)?;
    requests.retain(|path| {
        path.to_string_lossy().ends_with(REQUEST)
            && modified(&approval_beside(path)) < modified(path)
    });
    Ok(requests)
}
