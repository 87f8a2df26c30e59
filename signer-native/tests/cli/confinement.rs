//! What the kernel lets a tool do. Each test runs as the current user, and for root also as nobody.

#![cfg(target_os = "linux")]

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::symlink, process::CommandExt},
    process::Command,
};

use serde_json::{Value, json};

use crate::support::{BINARY, Project, Ran, available, installed};

const NOBODY: u32 = 65534;

struct Setting {
    project: Project,
    user: Option<u32>,
}

impl Setting {
    fn script(&self, capabilities: Value, script: &str) -> Ran {
        self.run(json!({"capabilities": capabilities}), script)
    }

    fn run(&self, members: Value, script: &str) -> Ran {
        self.project.script(script, members);
        let mut command = Command::new(BINARY);
        if let Some(user) = self.user {
            // The build folder may be closed to that user.
            let copy = self.project.home.join("toolstamp");
            self.project
                .shell(&format!(
                    "[ -e {0} ] || cp {BINARY} {0}; chown -hR {user}:{user} ..",
                    copy.display()
                ))
                .exits(0);
            command = Command::new(copy);
            command.uid(user).gid(user);
        }
        Ran::of(command.args(["call", "sh", "--agent", "dev"]).current_dir(&self.project.root))
    }
}

fn each_user(test: impl Fn(&Setting)) {
    let is_root = rustix::process::geteuid().is_root();
    for user in [None].into_iter().chain(is_root.then_some(Some(NOBODY))) {
        let setting = Setting { project: Project::new(), user };
        let warned = setting.script(json!([]), "true").exits(0).stderr;
        if !available(warned.is_empty(), "Landlock and user namespaces") {
            return;
        }
        for file in ["docs/a", "src/a", "src/secrets/a", "other/a"] {
            setting.project.write(file, "text");
        }
        test(&setting);
    }
}

#[test]
fn capabilities_give_the_scope_and_no_more() {
    each_user(|at| {
        let allow = json!([{"path": "docs", "access": "read"}, {"path": "src", "access": "write"}]);
        at.project.scope(json!({"allow": allow, "deny": [{"path": "src/secrets"}]}));
        for (capability, script, status) in [
            ("none", "echo a > $TMPDIR/a && cat $TMPDIR/a /etc/passwd", 0),
            ("none", "cat docs/a", 3),
            ("fs.read", "cat docs/a src/a", 0),
            ("fs.read", "echo b > src/a", 3),
            ("fs.read", "cat other/a", 3),
            ("fs.read", "cat src/secrets/a", 3),
            ("fs.write", "mkdir src/new && cp docs/a src/new/a && mv src/new/a src/b", 0),
            ("fs.write", "echo b > docs/a", 3),
            ("fs.write", "chmod 777 docs/a", 3),
            ("fs.write", "echo b > elsewhere", 3),
        ] {
            at.script(json!([capability]), script).exits(status);
        }
        assert_eq!(at.project.read("src/b"), "text");
        let applied = &at.project.records().pop().unwrap()["confinement"];
        assert_eq!(
            applied,
            &json!(["mount_namespace", "pid_namespace", "network_namespace", "landlock"])
        );
    });
}

#[test]
fn write_access_to_the_whole_project_stops_at_what_is_withheld() {
    each_user(|at| {
        let deny = json!([{"path": "src/secrets"}, {"path": "later"}]);
        at.project.scope(json!({"allow": [{"path": ".", "access": "write"}], "deny": deny}));
        let (key, policy) = (at.project.key_file(), at.project.read(".toolstamp/policy.json"));
        at.script(json!(["fs.write"]), "echo b > new && rm docs/a").exits(0);
        for script in [
            "echo b > .toolstamp/policy.json",
            "touch .toolstamp/trust/mine.pub",
            "rm .toolstamp/audit/cli-1.jsonl",
            "mv .toolstamp moved",
            "ln .toolstamp/policy.json alias",
            "cat src/secrets/a",
            "mv src moved",
            "mkdir -p later && touch later/a",
            "umount .toolstamp",
            &format!("cat {key}"),
            &format!("ln -s {key} key && cat key"),
        ] {
            at.script(json!(["fs.write"]), script).exits(3);
        }
        assert_eq!(at.project.read(".toolstamp/policy.json"), policy);
        assert!(!at.project.root.join("later").exists());
    });
}

#[test]
fn a_link_that_is_swapped_in_after_the_check_leads_nowhere() {
    each_user(|at| {
        let outside = at.project.home.join("private");
        fs::write(&outside, "private").unwrap();
        symlink(&outside, at.project.root.join("src/link")).unwrap();
        let target =
            json!([{"argument": "/path", "type": "path", "access": "read", "default": "src/a"}]);
        let ran = at.run(
            json!({"capabilities": ["fs.write"], "targets": target}),
            "mv src/link src/a && echo swapped && cat src/a",
        );
        assert_eq!(ran.exits(3).stdout, "swapped\n");
    });
}

#[test]
fn the_manifests_own_paths_are_given_at_their_access() {
    each_user(|at| {
        let folder = at.project.home.join("library");
        fs::create_dir(&folder).unwrap();
        for (access, status) in [("read", 3), ("write", 0)] {
            let members =
                json!({"capabilities": [], "run": {"paths": [{"path": folder, "access": access}]}});
            at.run(members.clone(), &format!("ls {}", folder.display())).exits(0);
            at.run(members, &format!("touch {}/a", folder.display())).exits(status);
        }
    });
}

#[test]
fn only_a_net_capability_gives_the_network() {
    if !installed("bash") {
        return;
    }
    each_user(|at| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let connect = format!(
            "bash -c 'echo hi > /dev/tcp/127.0.0.1/{}'",
            listener.local_addr().unwrap().port()
        );
        for (capability, status) in [("fs.write", 3), ("net", 0), ("net.read", 0)] {
            at.script(json!([capability]), &connect).exits(status);
            assert_eq!(listener.accept().is_ok(), status == 0);
        }
    });
}

#[test]
fn a_system_that_offers_less_is_named_and_can_be_refused() {
    if !installed("unshare") {
        return;
    }
    each_user(|Setting { project, user }| {
        if user.is_some() {
            return;
        }
        // The limit belongs to this new namespace alone.
        let without_namespaces = "unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; toolstamp call sh --agent dev'";
        project.script("cat docs/a", json!({}));
        let ran = project.shell(without_namespaces).exits(0).says("text");
        assert_eq!(ran.stderr.matches("only Landlock confines").count(), 1);
        assert_eq!(project.records().pop().unwrap()["confinement"], json!(["landlock"]));

        project.policy(
            json!({"confinement": "required", "rules": [{"id": "all", "effect": "allow"}]}),
        );
        project.shell(without_namespaces).exits(1).says("CONFINEMENT_UNAVAILABLE");
        project.call("sh", json!({})).exits(0);
    });
}
