//! A throwaway project with its own key, and ways to run the binary in it.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use base64ct::{Base64, Encoding};
use ed25519_dalek::{Signer, SigningKey, pkcs8::EncodePrivateKey};
use serde_json::{Value, json};
use tempfile::TempDir;
use toolstamp_verifier::{PublicKey, signed_bytes};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_toolstamp");

/// A folder that holds `project/` (the root) and `home/`, which is outside it.
pub(crate) struct Project {
    _folder: TempDir,
    pub(crate) root: PathBuf,
    pub(crate) home: PathBuf,
    pub(crate) key: Key,
}

impl Project {
    /// An empty root, with no `.toolstamp/`.
    pub(crate) fn empty() -> Self {
        let folder = TempDir::new().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let (root, home) = (base.join("project"), base.join("home"));
        fs::create_dir(&root).unwrap();
        fs::create_dir(&home).unwrap();
        Self { _folder: folder, root, home, key: Key::new() }
    }

    /// Trusts its key, lets the agent `dev` call anything, and has the whole root in scope.
    pub(crate) fn new() -> Self {
        let project = Self::empty();
        project.write(".toolstamp/trust/test.pub", project.key.public().to_pem());
        project.policy(json!({"rules": [{"id": "all", "effect": "allow"}]}));
        project.scope(json!({"allow": [{"path": ".", "access": "write"}]}));
        project
    }

    /// Writes the policy, with these members over the usual ones.
    pub(crate) fn policy(&self, members: Value) {
        let agents = json!({"dev": {"max_tier": "critical"}});
        let policy = merged(json!({"kind": "toolstamp/policy/v1", "agents": agents}), members);
        self.write(".toolstamp/policy.json", format!("{policy:#}"));
    }

    /// Signs and writes the scope.
    pub(crate) fn scope(&self, members: Value) {
        let scope = self.key.sign(merged(json!({"kind": "toolstamp/scope/v1"}), members));
        self.write(".toolstamp/scope.json", format!("{scope:#}"));
    }

    /// Signs and writes a manifest, with these members over the usual ones.
    pub(crate) fn tool(&self, name: &str, members: Value) -> PathBuf {
        let signed = self.key.sign(manifest(name, members));
        self.write(format!(".toolstamp/manifests/{name}.json"), format!("{signed:#}"))
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    /// Replaces text in a file, as someone with no key might.
    pub(crate) fn edit(&self, path: impl AsRef<Path>, from: &str, to: &str) {
        let text = self.read(&path);
        assert!(text.contains(from), "{from} is not in {text}");
        self.write(path, text.replacen(from, to, 1));
    }

    /// The binary, in the root, with none of the developer's settings.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(&self.root).env_clear();
        command.env("PATH", env::var_os("PATH").unwrap()).env("HOME", &self.home);
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// `toolstamp call`, as the agent `dev`.
    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Ran {
        self.run(&["call", tool, "--agent", "dev", "--args", &arguments.to_string()])
    }

    /// A tool called `sh` that runs this script, with these members over the usual ones.
    pub(crate) fn script(&self, script: &str, mut members: Value) {
        members["run"]["command"] = json!(["sh", "-c", script]);
        self.tool("sh", members);
    }

    /// The project's key, saved outside the root.
    pub(crate) fn key_file(&self) -> String {
        self.key.save(&self.home.join("test.key"))
    }

    /// Runs another program in the root.
    pub(crate) fn shell(&self, script: &str) -> Ran {
        let path = format!(
            "{}:{}",
            Path::new(BINARY).parent().unwrap().display(),
            env::var("PATH").unwrap()
        );
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.root).env_clear();
        Ran::of(command.env("PATH", path).env("HOME", &self.home))
    }

    /// Every record of every chain.
    pub(crate) fn records(&self) -> Vec<Value> {
        let entries = fs::read_dir(self.root.join(".toolstamp/audit")).into_iter().flatten();
        let mut chains: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        chains.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
        chains.sort();
        chains.iter().flat_map(|chain| json_lines(&self.read(chain))).collect()
    }
}

/// A fresh private key.
pub(crate) struct Key(SigningKey);

impl Key {
    pub(crate) fn new() -> Self {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).unwrap();
        Self(SigningKey::from_bytes(&seed))
    }

    pub(crate) fn public(&self) -> PublicKey {
        PublicKey::from_bytes(self.0.verifying_key().as_bytes()).unwrap()
    }

    /// Saves it where `--key` can read it.
    pub(crate) fn save(&self, path: &Path) -> String {
        use std::os::unix::fs::PermissionsExt;
        fs::write(path, self.0.to_pkcs8_pem(Default::default()).unwrap()).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// Signs without validating, so that a test can sign what `toolstamp sign` would refuse.
    pub(crate) fn sign(&self, mut document: Value) -> Value {
        document["signer"] = json!(self.public().id());
        document["signed_at"] = json!("2026-01-01T00:00:00Z");
        let signature = self.0.sign(signed_bytes(document.as_object().unwrap()).as_bytes());
        document["signature"] = json!(Base64::encode_string(&signature.to_bytes()));
        document
    }
}

/// A finished process.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:#?}");
        self
    }

    /// Asserts that either stream holds the text.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in {self:#?}"
        );
        self
    }

    /// Standard output as one JSON value.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}

/// Waits for something that another process brings about.
#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    for _ in 0..3000 {
        if holds() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("it never happened");
}

/// Announces a skip unless this program is on `PATH`.
pub(crate) fn installed(program: &str) -> bool {
    available(which::which(program).is_ok(), program)
}

pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// An unsigned manifest, with these members over the usual ones.
pub(crate) fn manifest(name: &str, members: Value) -> Value {
    let usual = json!({
        "kind": "toolstamp/manifest/v1", "name": name, "description": "A test tool.",
        "capabilities": ["fs.read"], "risk_tier": "low", "allowed_agents": ["dev"],
        "input_schema": {"type": "object"},
    });
    merged(usual, members)
}

fn merged(mut usual: Value, members: Value) -> Value {
    usual.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    usual
}

/// A folder of the shared test data, or `None` once the skip is announced.
pub(crate) fn shared_data(folder: &str) -> Option<PathBuf> {
    if std::env::var("TOOLSTAMP_NO_DATA").is_ok_and(|value| !value.is_empty()) {
        return None;
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data").join(folder);
    available(path.is_dir(), &format!("../shared/data/{folder}")).then_some(path)
}

/// Announces a skip for want of something, or fails where `TOOLSTAMP_NO_SKIP` forbids skipping.
pub(crate) fn available(present: bool, what: &str) -> bool {
    use std::io::Write;
    if !present {
        assert!(env::var_os("TOOLSTAMP_NO_SKIP").is_none(), "{what} is missing");
        // Unlike `eprintln!`, this gets past the test runner's capture.
        let _ = writeln!(std::io::stderr(), "skipped: a suite that needs {what}");
    }
    present
}
