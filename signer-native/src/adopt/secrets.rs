//! Tells what may stand in a manifest, which is committed and logged, from what may not.
//!
//! A value that is wrongly taken for a secret only stays in the client's file, so doubt goes that
//! way.

use url::Url;

const SECRET_WORDS: &str = "auth authorization bearer cookie credential credentials creds dsn jwt \
    keys license mnemonic pat pin pw salt sig";
/// These count at the end of a word, as in `DBPASS`.
const SECRET_ENDS: [&str; 3] = ["key", "pass", "pwd"];
/// These count inside a longer word too, as in `PGPASSWORD`.
const SECRET_PARTS: [&str; 8] =
    ["accesskey", "apikey", "passphrase", "passw", "secret", "signature", "token", "webhook"];
/// Shorter than every API token in common use.
const TOKEN_LENGTH: usize = 16;

/// Whether a variable's value is plainly no secret: a switch, a number, a word, a path or an address.
pub(super) fn is_plain_value(name: &str, value: &str) -> bool {
    if matches!(value, "" | "true" | "false") || is_path(value) {
        return true;
    }
    let is_word = |word: &str| {
        let is_short_number = word.len() <= 5 && word.chars().all(|c| c.is_ascii_digit());
        is_short_number || word.len() < TOKEN_LENGTH && word.chars().all(char::is_alphabetic)
    };
    let is_simple = value.contains("://") || value.split(|c| "-_.,:/".contains(c)).all(is_word);
    is_simple && !is_secret_name(name) && !holds_secret(value)
}

/// Whether an argument is a secret, or holds one, given the argument before it.
pub(super) fn is_secret_argument(before: &str, argument: &str) -> bool {
    let follows_flag = before.starts_with('-') && !before.contains('=') && is_secret_name(before);
    !is_path(argument) && (follows_flag && !argument.starts_with("--") || holds_secret(argument))
}

/// Whether a value is so surely a secret, and so unlike a word, that text which holds it leaks it.
pub(super) fn is_telling(name: &str, value: &str) -> bool {
    value.len() >= 8
        && !value.chars().all(|c| c.is_ascii_lowercase())
        && !is_path(value)
        && (is_secret_name(name) || holds_secret(value))
}

fn holds_secret(text: &str) -> bool {
    let mut words = text.split(|c: char| c.is_whitespace() || "\"',;&?{}".contains(c));
    words.clone().any(is_secret_url) || names_secret(text) || words.any(looks_random)
}

/// `TOKEN=x`, `Authorization: x`, `"apiKey": "x"`, `Bearer x` and `--password x`.
fn names_secret(text: &str) -> bool {
    let mut pieces = text.split_inclusive(['=', ':', ' ']).peekable();
    while let Some(piece) = pieces.next() {
        let name = piece.rsplit(['/', '?', '&', ';', ',']).next().unwrap_or_default();
        let is_name = !name.ends_with(' ') || name.starts_with('-') || name == "Bearer ";
        let has_value = pieces.peek().is_some_and(|value| !is_path(value));
        if is_name && has_value && is_secret_name(name) {
            return true;
        }
    }
    false
}

fn is_secret_url(word: &str) -> bool {
    let url = word.split_once('=').filter(|(name, _)| !name.contains("://"));
    let url = url.map_or(word, |(_, value)| value);
    let has_password = |(user, _): (&str, &str)| {
        user.rsplit("://").next().is_some_and(|user| user.contains(':') && !user.ends_with(':'))
    };
    let is_address = url.contains("://") || url.contains("@tcp(");
    is_address && url.rsplit_once('@').is_some_and(has_password)
        || Url::parse(url).is_ok_and(|url| url.scheme() == "https" && !url.username().is_empty())
}

/// A long run that mixes letters with digits, or capitals with small letters, unlike any word.
fn looks_random(word: &str) -> bool {
    // An image's digest and a commit say which code runs, so they belong under the signature.
    let word = word.split("@sha256:").next().unwrap_or_default();
    if word.starts_with("git+") || word.starts_with("github:") {
        return false;
    }
    let is_uuid =
        |run: &str| run.len() == 36 && run.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let is_mixed = |run: &str| {
        let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
        let turns = run.as_bytes().chunk_by(|a, b| class(a) == class(b)).count();
        run.len() >= TOKEN_LENGTH && (turns * 3 > run.len() || turns == 1 && !has_small(run))
    };
    let runs = |inside: fn(char) -> bool| {
        word.split(move |c: char| !c.is_ascii_alphanumeric() && !inside(c))
    };
    runs(|c| c == '-').any(is_uuid) || runs(|_| false).any(is_mixed)
}

fn has_small(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_lowercase())
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    let is_listed = |word: &str| {
        SECRET_WORDS.split(' ').any(|listed| listed == word)
            || SECRET_ENDS.iter().any(|end| word.ends_with(end))
    };
    SECRET_PARTS.iter().any(|part| name.contains(part)) || words.any(is_listed)
}

/// A file's name is no secret, even that of a file of secrets. Base64 may start with a slash too,
/// but names no folder that exists.
fn is_path(text: &str) -> bool {
    let top = text.strip_prefix('/').and_then(|rest| rest.split('/').next());
    ["./", "../", "~/"].iter().any(|start| text.starts_with(start))
        || top.is_some_and(|top| !top.is_empty() && std::path::Path::new("/").join(top).is_dir())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_value_is_fixed_in_a_manifest() {
        for (name, value) in [
            ("LOG_LEVEL", "debug"),
            ("PORT", "8080"),
            ("AWS_REGION", "us-east-1"),
            ("TOKEN_FILE", "/etc/app/token"),
            ("API_URL", "https://api.example.test/v1"),
            ("USE_AUTH", "true"),
        ] {
            assert!(is_plain_value(name, value), "{name}");
        }
        for (name, value) in [
            ("PGPASSWORD", "sesame"),
            ("DBPASS", "sesame"),
            ("GITHUB_PAT", "abc"),
            ("SETTING", "hunter2"),
            ("ACCOUNT", "123456789012"),
            ("DATABASE_URL", "postgres://me:sesame@db.test/app"),
            ("HOOK", "https://hooks.example.test/T01/B02/x9Kq2LmP0aZ7rT4vW1cD"),
            ("API_URL", "https://api.example.test/?key=abc"),
            ("AWS_SECRET_ACCESS_KEY", "/k3/bPxRfiCYEXAMPLE"),
            ("HEADERS", r#"{"Authorization": "Bearer abc"}"#),
        ] {
            assert!(!is_plain_value(name, value), "{name}");
        }
    }

    #[test]
    fn a_secret_among_the_arguments_is_told_from_a_package_or_a_path() {
        let secrets = |line: &str| -> Vec<String> {
            let words: Vec<_> = line.split('|').collect();
            let found = words.windows(2).filter(|pair| is_secret_argument(pair[0], pair[1]));
            found.map(|pair| pair[1].to_owned()).collect()
        };
        for line in [
            "npx|-y|@modelcontextprotocol/server-filesystem@2026.8.31|/tmp/x9Kq2LmP0aZ7rT4vW1cD",
            "docker|run|-e|GITHUB_TOKEN|ghcr.test/a/b@sha256:9f86d081884c7d659a2feaa0c55ad015",
            "x|--key-file|/etc/key|--no-auth|--stdio|postgres://localhost/app|--port=80",
            "uvx|--from|git+https://git.test/a@9f86d081884c7d659a2feaa0c55ad015|token-counter",
            "x|--tools=getFileContentsFromRepository|https://auth.example.test/mcp",
        ] {
            assert_eq!(secrets(line), [""; 0], "{line}");
        }
        for secret in [
            "--api-key=abc",
            "--figmaApiKey=abc",
            "API_TOKEN=abc",
            "Authorization: Bearer abc",
            "postgres://me:p#a/ss@db.test/app",
            "--url=redis://:sesame@db.test",
            "me:sesame@tcp(db.test)/app",
            "Server=db;Password=sesame",
            r#"{"apiKey":"abc"}"#,
            "exec server --password sesame",
            "demo_x9Kq2LmP0aZ7rT4vW1cD",
            "https://mcp.example.test/123e4567-e89b-12d3-a456-426614174000/sse",
        ] {
            assert_eq!(secrets(&format!("x|{secret}")), [secret]);
        }
        assert_eq!(secrets("x|--password|sesame|--verbose"), ["sesame"]);
    }
}
