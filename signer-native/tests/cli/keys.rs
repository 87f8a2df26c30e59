//! Where keys come from, and how they are kept.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::{Project, installed};

const SIGN_AND_VERIFY: &str =
    "echo '{}' > a.json; toolstamp sign $KEY a.json; toolstamp verify a.json";

#[test]
fn a_new_key_is_private_ignored_by_git_and_never_overwritten() {
    let project = Project::new();
    project
        .shell("git init -q . && toolstamp keygen --out me.key && git check-ignore me.key")
        .exits(0);
    assert_eq!(
        fs::metadata(project.root.join("me.key")).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let key = project.read("me.key");
    project.run(&["keygen", "--out", "me.key"]).exits(2).says("never overwritten");
    assert_eq!(project.read("me.key"), key);
    project
        .shell("chmod 640 me.key; toolstamp sign --key me.key .toolstamp/scope.json")
        .exits(2)
        .says("chmod 600");
}

#[test]
fn a_private_key_is_never_trusted_or_printed() {
    let project = Project::new();
    let key = fs::read_to_string(project.key_file()).unwrap();
    project.write(".toolstamp/trust/notes.txt", &key);
    for command in [
        &["trust", "add", &project.key_file()][..],
        &["verify"],
        &["sign", "--key", &key, ".toolstamp/scope.json"],
    ] {
        let ran = project.run(command).exits(2);
        assert!(!format!("{ran:?}").contains(key.lines().nth(1).unwrap()));
    }
}

#[test]
fn ci_can_give_the_key_in_a_variable() {
    let project = Project::new();
    let key = project.key_file();
    project.shell(&format!("export TOOLSTAMP_KEY=\"$(cat {key})\"; {SIGN_AND_VERIFY}")).exits(0);
    project.shell(SIGN_AND_VERIFY).exits(2).says("TOOLSTAMP_KEY");
}

#[test]
fn keys_and_signatures_work_with_openssl_both_ways() {
    if !installed("openssl") {
        return;
    }
    let script = r#"
        openssl genpkey -algorithm ed25519 -out ~/o.key
        openssl pkey -in ~/o.key -pubout -out .toolstamp/trust/o.pem
        echo '{"a": 1}' > a.json; toolstamp sign --key ~/o.key a.json; toolstamp verify a.json
        sed 's/, *"signature": *"[^"]*"//' a.json | toolstamp canon - > bytes
        sed 's/.*"signature": *"\([^"]*\)".*/\1/' a.json | openssl base64 -d -A > signature
        openssl pkeyutl -verify -rawin -pubin -inkey .toolstamp/trust/o.pem -in bytes -sigfile signature
        toolstamp keygen --out ~/t.key; openssl pkey -in ~/t.key -pubout | cmp - ~/t.pub"#;
    Project::new().shell(script).exits(0).says("Signature Verified Successfully");
}

#[test]
fn an_openssh_key_signs_from_its_file_and_through_a_real_agent() {
    if !installed("ssh-agent") {
        return;
    }
    let project = Project::new();
    project.shell("ssh-keygen -qt ed25519 -N '' -f ~/id; toolstamp trust add ~/id.pub").exits(0);
    project.shell(&format!("KEY=\"--key $HOME/id\"; {SIGN_AND_VERIFY}")).exits(0);
    project.write("sign.sh", format!("KEY=\"--key $HOME/id.pub\"; {SIGN_AND_VERIFY}"));
    project.shell("ssh-agent sh -e sign.sh").exits(2).says("ssh-add");
    project
        .shell("ssh-agent sh -ec 'ssh-add ~/id; rm ~/id; sh -e sign.sh'")
        .exits(0)
        .says("PROVENANCE_VALID");
}

#[test]
fn a_passphrase_is_offered_on_a_terminal_and_asked_for_again() {
    if !installed("python3") || !installed("ssh-keygen") {
        return;
    }
    let project = Project::new();
    // Runs a command on a terminal, and answers each prompt with the first argument. A piece of an
    // error may end like a prompt, but leaves the echo on.
    project.write(
        "type.py",
        "import os, pty, signal, sys, termios, time\n\
         pid, tty = pty.fork()\n\
         if pid == 0: os.execvp(sys.argv[2], sys.argv[2:])\n\
         signal.alarm(120)\n\
         try:\n while text := os.read(tty, 4096):\n  print(text.decode(), end='')\n  if text.endswith(b': '):\n   \
         end = time.time() + 10\n   \
         while termios.tcgetattr(tty)[3] & termios.ECHO and time.time() < end: time.sleep(0.01)\n   \
         if time.time() < end: time.sleep(0.1); os.write(tty, sys.argv[1].encode() + b'\\n')\n\
         except OSError: pass\n\
         sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))\n",
    );
    project.shell("python3 type.py sesame toolstamp keygen --out ~/a.key; grep -q 'ENCRYPTED PRIVATE' ~/a.key").exits(0);
    project.shell("ssh-keygen -qt ed25519 -N sesame -f ~/b.key; toolstamp trust add ~/a.pub; toolstamp trust add ~/b.key.pub").exits(0);
    for key in ["a", "b"] {
        let sign = |typed| {
            project.shell(&format!("echo '{{}}' > d.json; python3 type.py {typed} toolstamp sign --key ~/{key}.key d.json; toolstamp verify d.json"))
        };
        assert!(!sign("sesame").exits(0).stdout.contains("sesame"));
        sign("wrong").exits(2).says("wrong passphrase");
    }
}

#[test]
fn a_key_that_cannot_be_used_is_refused_for_its_true_cause() {
    if !installed("openssl") || !installed("ssh-keygen") {
        return;
    }
    let project = Project::new();
    let key = project.key_file();
    let lock = format!("openssl pkcs8 -topk8 -in {key} -passout pass:sesame -out ~/k");
    for (make, cause) in [
        (format!("{lock} -v2 des3"), "3DES"),
        (format!("{lock} -v1 PBE-SHA1-3DES"), "3DES"),
        (format!("{lock} -v2 aes-256-cbc -v2prf hmacWithSHA1"), "SHA-1"),
        (format!("{lock} -v2 camellia-256-cbc"), "cipher other than AES"),
        (format!("openssl pkey -in {key} -text -out ~/k"), "openssl -text"),
        (format!("openssl pkey -in {key} -pubout -text -out ~/k"), "openssl -text"),
        (format!("head -c 70 {key} > ~/k"), "cut short"),
        ("openssl genpkey -algorithm ed448 -out ~/k".into(), "Ed448"),
        ("openssl ecparam -genkey -name prime256v1 -out ~/k".into(), "its kind is EC"),
        ("ssh-keygen -qt ecdsa -N '' -f ~/k".into(), "its kind is ecdsa"),
    ] {
        project.shell(&format!("rm -f ~/k ~/k.pub; {make}; chmod 600 ~/k")).exits(0);
        project.shell("toolstamp sign --key ~/k .toolstamp/scope.json").exits(2).says(cause);
    }
    project
        .shell(&format!("openssl pkey -in {key} -pubout -text | toolstamp trust add --name x -"))
        .exits(2)
        .says("openssl -text");
}
