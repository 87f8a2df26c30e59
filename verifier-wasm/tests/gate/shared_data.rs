//! The public test suites in `../shared/data`.

use std::{env, fs, io::Write, path::PathBuf};

use serde_json::Value;
use toolstamp_verifier::{TrustStore, json::canonicalize};

/// `None` once the skip is announced, unless `TOOLSTAMP_NO_SKIP` forbids skipping.
fn data(folder: &str) -> Option<PathBuf> {
    if env::var("TOOLSTAMP_NO_DATA").is_ok_and(|value| !value.is_empty()) {
        return None;
    }
    let path =
        PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/data")).join(folder);
    if !path.is_dir() {
        assert!(env::var_os("TOOLSTAMP_NO_SKIP").is_none(), "{path:?} is missing");
        // Unlike `eprintln!`, this gets past the test runner's capture.
        let _ = writeln!(std::io::stderr(), "skipped: a suite that needs ../shared/data/{folder}");
    }
    path.is_dir().then_some(path)
}

fn files(folder: PathBuf) -> Vec<(String, Vec<u8>)> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let found: Vec<_> = entries
        .map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()))
        .collect();
    assert!(!found.is_empty());
    found
}

#[test]
fn documents_signed_by_another_implementation_get_their_codes() {
    let Some(data) = data("signing") else { return };
    let trust = TrustStore::from_files(&files(data.join("trust"))).unwrap();
    for code in ["PROVENANCE_VALID", "SIGNATURE_INVALID", "UNKNOWN_SIGNER", "UNSIGNED"] {
        for (name, bytes) in files(data.join(code)) {
            assert_eq!(trust.verify(&bytes).code.to_string(), code, "{name}");
        }
    }
}

#[test]
fn the_reference_vectors_canonicalize() {
    let Some(data) = data("rfc8785") else { return };
    for (name, input) in files(data.join("input")) {
        assert_eq!(
            canonicalize(&input).unwrap(),
            fs::read_to_string(data.join("output").join(name)).unwrap()
        );
    }
    let table = fs::read_to_string(data.join("appendix-b.csv")).unwrap();
    let rows = table.lines().filter_map(|row| row.split_once(','));
    let numbers = rows.filter_map(|(bits, text)| Some((u64::from_str_radix(bits, 16).ok()?, text)));
    let checked = numbers.inspect(|(bits, text)| {
        assert_eq!(canonicalize(format!("{:e}", f64::from_bits(*bits)).as_bytes()).unwrap(), *text);
    });
    assert!(checked.count() > 20);
}

#[test]
fn the_official_json_schema_suite_passes() {
    let Some(data) = data("json-schema") else { return };
    let (mut passed, mut refused) = (0, 0);
    for draft in ["draft7", "draft2020-12"] {
        for (file, bytes) in files(data.join(draft)) {
            for mut group in serde_json::from_slice::<Vec<Value>>(&bytes).unwrap() {
                if let (Some(schema), "draft7") = (group["schema"].as_object_mut(), draft) {
                    schema
                        .entry("$schema")
                        .or_insert("http://json-schema.org/draft-07/schema#".into());
                }
                let about = format!("{draft}/{file}: {}", group["description"]);
                for test in group["tests"].as_array().unwrap() {
                    match toolstamp_verifier::documents::fits(&group["schema"], &test["data"]) {
                        Ok(fits) => {
                            assert_eq!(fits, test["valid"], "{about}: {}", test["description"]);
                            passed += 1;
                        }
                        Err(fault) => {
                            assert!(
                                fault.problem.contains("cannot leave its document"),
                                "{about}: {fault}"
                            );
                            refused += 1;
                        }
                    }
                }
            }
        }
    }
    assert!(passed >= 2154 && refused > 0, "{passed} passed, {refused} refused");
}
