//! A disk that fails, a process that is killed, and input past a limit.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Project, available, manifest};

#[test]
fn a_full_or_read_only_disk_denies_and_damages_nothing() {
    let project = Project::new();
    let can_mount = project.shell("unshare -Urm mount -t tmpfs none ~").status == Some(0);
    if !available(can_mount, "unshare and user namespaces") {
        return;
    }
    project.script("echo ran", json!({}));
    project.write("draft.json", "{}");
    project.write(
        "on-a-small-disk.sh",
        format!(
            r#"mkdir ~/disk; mount -t tmpfs -o size=200k none ~/disk; cp -R . ~/disk/p; cd ~/disk/p
            call() {{ toolstamp call sh --agent dev; }}
            refused() {{
                ! call > ~/out 2>&1 || exit 1; grep AUDIT_UNAVAILABLE ~/out; ! grep -x ran ~/out || exit 1
                ! toolstamp sign --key {} draft.json || exit 1; [ "$(cat draft.json)" = '{{}}' ]
                toolstamp audit verify > ~/out; ! grep torn ~/out || exit 1
            }}
            call
            mount -o remount,ro,bind ~/disk; refused; mount -o remount,rw,bind ~/disk
            cat /dev/zero > ../ballast || true
            while call; do :; done
            refused; rm ../ballast; call; toolstamp audit replay"#,
            project.key_file()
        ),
    );
    project
        .shell("unshare -Urm sh -e on-a-small-disk.sh")
        .exits(0)
        .says("No space left")
        .says("Read-only");
}

#[test]
fn sign_killed_midway_leaves_each_file_old_or_new() {
    let project = Project::new();
    let path = |at: usize| format!("many/t{at}.json");
    let old = |at: usize| {
        let padding = " ".repeat(if at == 4 { 100_000 } else { 0 });
        format!("{}{padding}", manifest(&format!("t{at}"), json!({})))
    };
    (0..9).for_each(|at| drop(project.write(path(at), old(at))));
    // The kernel kills the signer part of the way through writing the one long file.
    let sign = format!("toolstamp sign --key {} many", project.key_file());
    let killed = project.shell(&format!("ulimit -c 0; ulimit -f 16; exec {sign}"));
    assert_eq!(killed.status, None, "{killed:?}");

    let untouched: Vec<_> = (0..9).filter(|at| project.read(path(*at)) == old(*at)).collect();
    let signed = project.run(&["verify", "many"]).stdout.matches("PROVENANCE_VALID").count();
    assert!(untouched.contains(&4), "the file that was being written has changed");
    let sizes = fs::read_dir(project.root.join("many")).unwrap().map(|f| f.unwrap().metadata());
    assert!(sizes.flatten().any(|file| file.len() == 16 * 512), "the kill came before any write");
    assert_eq!(signed + untouched.len(), 9);
    project.shell(&format!("{sign}; toolstamp verify many")).exits(0);
}

#[test]
fn a_schema_at_the_deepest_legal_nesting_is_signed_and_used() {
    let project = Project::new();
    let nested = |wrap: fn(Value) -> Value| (0..98).fold(json!({}), |inner, _| wrap(inner));
    let members = json!({"input_schema": nested(|inner| json!({"items": inner}))});
    project.write(".toolstamp/manifests/a.json", manifest("a", members).to_string());
    project.write(".toolstamp/manifests/b.json", manifest("b", json!({})).to_string());
    project.run(&["sign", "--key", &project.key_file(), ".toolstamp/manifests"]).exits(0);
    let arguments = nested(|inner| json!([inner])).to_string();
    project.run(&["check", "a", "--agent", "dev", "--args", &arguments]).exits(0);
}

#[test]
fn endless_and_deep_input_is_refused_under_a_cap_on_memory_and_time() {
    let project = Project::new();
    project.script("yes", json!({}));
    project.write("deep.json", "[".repeat(1_000_000));
    fs::File::create(project.root.join("huge.json")).unwrap().set_len(1 << 33).unwrap();
    for (command, status, message) in [
        ("toolstamp canon /dev/zero", 2, "8 MiB"),
        ("toolstamp verify huge.json", 1, "8 MiB"),
        ("toolstamp verify deep.json", 1, "100 levels"),
        ("toolstamp import --name a --from huge.json", 2, "8 MiB"),
        ("yes | toolstamp call sh --agent dev --args -", 1, "8 MiB"),
        ("toolstamp call sh --agent dev --args @deep.json", 1, "100 levels"),
        ("toolstamp call sh --agent dev > /dev/null", 3, "max_output_bytes"),
        (
            "mkfifo .toolstamp/manifests/p.json; toolstamp check p --agent dev",
            1,
            "not a regular file",
        ),
    ] {
        let capped =
            format!("ulimit -d 300000; ulimit -t 20; export RAYON_NUM_THREADS=2; {command}");
        project.shell(&capped).exits(status).says(message);
    }
}
