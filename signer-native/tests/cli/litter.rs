//! What a desktop or an editor leaves behind stops nothing.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::Project;

/// How a resource fork starts.
const FORK: &[u8] = b"\0\x05\x16\x07\0\x02\0\0Mac OS X        \xff\n";

#[test]
fn litter_changes_the_output_of_no_command() {
    let project = Project::new();
    project.script("true", json!({}));
    project.call("sh", json!({})).exits(0);
    project.shell("cp -r .toolstamp ~/before").exits(0);
    let key = project.key_file();
    let commands = format!(
        "toolstamp verify; toolstamp lint; toolstamp trust list; toolstamp list --agent dev
         toolstamp diff ~/before; toolstamp audit verify; toolstamp audit replay
         toolstamp sign --key {key} .toolstamp/manifests; toolstamp resign --key {key}
         ! toolstamp approve --key {key} --yes"
    );
    let clean = project.shell(&commands).exits(0);

    for (folder, name) in [
        ("trust", "a.pub"),
        ("approvers", "a.pub"),
        ("manifests", "sh.json"),
        ("audit", "cli-1.jsonl"),
        ("approvals", "a.request.json"),
        (".", "scope.json"),
    ] {
        for litter in [format!("._{name}"), format!("~${name}"), format!("#{name}#")] {
            project.write(format!(".toolstamp/{folder}/{litter}"), FORK);
        }
        project.write(format!(".toolstamp/{folder}/.AppleDouble/{name}"), FORK);
        let lock = project.root.join(format!(".toolstamp/{folder}/.#{name}"));
        symlink("me@laptop.1234", lock).unwrap();
    }
    let littered = project.shell(&commands).exits(0);
    assert_eq!((littered.stdout, littered.stderr), (clean.stdout, clean.stderr));
    project.call("sh", json!({})).exits(0);
}

#[test]
fn a_damaged_key_and_a_backup_of_a_private_one_are_still_errors() {
    let project = Project::new();
    project.write(".toolstamp/trust/a.pub", FORK);
    project.run(&["verify"]).exits(2).says("a.pub");
    let key = project.key_file();
    let script = format!("cd .toolstamp/trust; rm a.pub; cp {key} a.key~");
    project.shell(&script).exits(0);
    project.run(&["verify"]).exits(2).says("holds a private key");
}
