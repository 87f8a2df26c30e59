//! `init`, `sign`, `resign`, `verify` and `canon`.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::support::{Key, Project, Ran, json_lines, manifest, shared_data};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/project");

#[test]
fn an_annotation_names_its_file_from_the_root_of_the_repository() {
    let project = Project::new();
    project.tool("a", json!({}));
    project.edit(".toolstamp/manifests/a.json", "low", "high");
    project.shell("mkdir -p .git apps/web; mv .toolstamp apps/web").exits(0);
    for verify in ["cd apps/web; toolstamp verify", "toolstamp -C $PWD/apps/../apps/web verify"] {
        let ran = project.shell(&format!("export GITHUB_ACTIONS=true; {verify}")).exits(1);
        ran.says("::error file=apps/web/.toolstamp/manifests/a.json,");
    }
}

#[test]
fn the_example_project_verifies_lints_and_passes_its_tests() {
    let project = Project::empty();
    let verified = project.run(&["-C", EXAMPLE, "verify"]).exits(0);
    assert_eq!(verified.stdout.matches("PROVENANCE_VALID").count(), 8);
    project.run(&["-C", EXAMPLE, "lint"]).exits(0);
    project.run(&["-C", EXAMPLE, "test"]).exits(0);
}

#[test]
fn verify_reports_every_file_and_exits_1() {
    let project = Project::new();
    project.tool("edited", json!({}));
    project.edit(".toolstamp/manifests/edited.json", "low", "loW");
    project.write(
        ".toolstamp/manifests/foreign.json",
        Key::new().sign(manifest("foreign", json!({}))).to_string(),
    );
    project.write(".toolstamp/manifests/plain.JSON", manifest("plain", json!({})).to_string());
    let lines = json_lines(&project.run(&["verify", "--json"]).exits(1).stdout);
    let codes: Vec<_> = lines.iter().map(|line| line["code"].as_str().unwrap()).collect();
    assert_eq!(codes, ["SIGNATURE_INVALID", "UNKNOWN_SIGNER", "UNSIGNED", "PROVENANCE_VALID"]);
    assert_eq!(lines[0]["path"], ".toolstamp/manifests/edited.json");

    let annotated = Ran::of(project.command(&["verify"]).env("GITHUB_ACTIONS", "true")).exits(1);
    annotated.says("::error file=.toolstamp/manifests/edited.json,title=SIGNATURE_INVALID::");
    project
        .run(&["verify", "missing.json", ".toolstamp/scope.json"])
        .exits(2)
        .says("missing.json")
        .says("PROVENANCE_VALID");
}

#[test]
fn nothing_runs_on_an_empty_trust_store() {
    let project = Project::new();
    project.script("echo ran", json!({}));
    fs::remove_file(project.root.join(".toolstamp/trust/test.pub")).unwrap();
    for command in [
        &["verify"][..],
        &["call", "sh", "--agent", "dev"],
        &["list", "--agent", "dev"],
        &["serve", "--agent", "dev"],
    ] {
        assert_eq!(project.run(command).exits(2).says("toolstamp trust add").stdout, "");
    }
}

#[test]
fn finding_nothing_to_verify_is_an_error() {
    let project = Project::new();
    fs::remove_file(project.root.join(".toolstamp/scope.json")).unwrap();
    project.run(&["verify"]).exits(2).says("found no document");
    project.run(&["verify", "--require-signed-policy"]).exits(1).says("UNSIGNED");
}

#[test]
fn init_leaves_a_project_whose_next_command_works() {
    let project = Project::empty();
    let printed = project.run(&["init"]).exits(0).stdout;
    let next = printed.lines().find(|line| line.contains("toolstamp call")).unwrap();
    project.shell(next).exits(0).says("toolstamp/policy/v1");
    project.shell("toolstamp verify && toolstamp lint && toolstamp test").exits(0);
    assert!(project.home.join(".config/toolstamp/project.key").is_file());
    assert!(project.read(".gitignore").starts_with("*.key\n"));
    project.run(&["init"]).exits(2).says("already set up");
}

#[test]
fn signing_keeps_a_file_as_it_was_saved_and_is_not_repeated() {
    let (project, saved) = (Project::new(), "\u{feff}{\r\n\t\"z\": 1.0,\r\n\t\"a\": 0.5");
    project.write("any.JSON", format!("{saved}\r\n}}\r\n"));
    let sign = |epoch| {
        Ran::of(
            project
                .command(&["sign", "--key", &project.key_file(), "any.JSON"])
                .env("SOURCE_DATE_EPOCH", epoch),
        )
    };
    sign("86400").exits(0);
    let signed = project.read("any.JSON");
    assert!(
        signed.starts_with(saved)
            && signed.contains("\r\n\t\"signed_at\": \"1970-01-02T00:00:00Z\"")
    );
    project.run(&["verify", "any.JSON"]).exits(0);
    sign("0").exits(0).says("unchanged");
    assert_eq!(project.read("any.JSON"), signed);
}

#[test]
fn one_bad_input_is_named_and_nothing_is_written() {
    let (project, good) = (Project::new(), manifest("a", json!({})).to_string());
    project.write("in/a.json", &good);
    for (bad, message) in [
        (
            manifest("b", json!({"input_schema": {"minimum": 0.5}})).to_string(),
            "/input_schema/minimum",
        ),
        (manifest("c", json!({})).to_string(), "c.json"),
        ("{\"a\": 1,\n\"a\": 2}".into(), "line 2"),
        ("[]".into(), "object"),
    ] {
        project.write("in/b.json", &bad);
        project
            .run(&["sign", "--key", &project.key_file(), "in"])
            .exits(2)
            .says("in/b.json")
            .says(message);
        assert_eq!([project.read("in/a.json"), project.read("in/b.json")], [good.clone(), bad]);
    }
}

#[test]
fn rotation_never_blesses_tampering() {
    let project = Project::new();
    project.tool("good", json!({}));
    project.tool("bad", json!({}));
    project.edit(".toolstamp/manifests/bad.json", "low", "high");
    project.shell("toolstamp keygen --out ~/new.key && toolstamp trust add ~/new.pub").exits(0);
    project.shell("toolstamp resign --key ~/new.key").exits(1).says("bad.json");
    project.run(&["trust", "remove", "test"]).exits(0);
    project.run(&["verify", ".toolstamp/manifests/good.json", ".toolstamp/scope.json"]).exits(0);
    project.run(&["verify", ".toolstamp/manifests/bad.json"]).exits(1).says("UNKNOWN_SIGNER");
}

#[test]
fn canon_prints_rfc_8785_bytes() {
    let printed =
        Project::empty().shell(r#"echo '{"b": 1E30, "a": 4.50}' | toolstamp canon -"#).exits(0);
    assert_eq!(printed.stdout, r#"{"a":4.5,"b":1e+30}"#);
}

#[test]
fn every_real_definition_is_signed_and_decided_or_refused_with_its_pointer() {
    let Some(data) = shared_data("tools") else { return };
    let (project, mut names) = (Project::new(), Vec::new());
    for (at, tool) in real_definitions(&data).iter().enumerate() {
        let tool = tool.get("function").unwrap_or(tool);
        let schema =
            ["inputSchema", "input_schema", "parameters"].iter().find_map(|name| tool.get(name));
        let members = json!({"description": tool["description"], "input_schema": schema.unwrap()});
        names.push(format!("t{at}"));
        project.write(
            format!(".toolstamp/manifests/t{at}.json"),
            manifest(&names[at], members).to_string(),
        );
    }
    assert_eq!(names.len(), 206);
    let sign = || project.run(&["sign", "--key", &project.key_file(), ".toolstamp/manifests"]);
    for refusal in sign().exits(2).stderr.lines().filter(|line| line.starts_with("error")) {
        assert!(refusal.contains("/input_schema/"), "{refusal}");
        assert!(refusal.contains("not an integer") || refusal.contains("is beyond"), "{refusal}");
        let file = refusal.split(": ").nth(1).unwrap();
        fs::remove_file(project.root.join(file)).unwrap();
        names.retain(|name| !file.ends_with(&format!("/{name}.json")));
    }
    assert!(names.len() > 180, "{}", names.len());
    sign().exits(0);
    project.run(&["verify"]).exits(0);
    let tests = names.iter().map(|name| json!({"agent": "dev", "tool": name, "reason": "ALLOWED"}));
    project.write(
        ".toolstamp/tests.json",
        json!({"kind": "toolstamp/tests/v1", "tests": tests.collect::<Value>()}).to_string(),
    );
    let decided = json_lines(&project.run(&["test", "--json"]).stdout);
    assert_eq!(decided.len(), names.len());
    for line in decided {
        assert!(
            line["passed"] == true || line["decision"]["reason"] == "ARGUMENTS_INVALID",
            "{line}"
        );
    }
}

fn real_definitions(folder: &Path) -> Vec<Value> {
    let each = fs::read_dir(folder).unwrap().flat_map(|file| {
        let list: Value = serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        list.get("tools").unwrap_or(&list).as_array().unwrap().clone()
    });
    each.collect()
}
