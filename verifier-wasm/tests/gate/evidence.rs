//! An evidence file at the edges of its format.

use toolstamp_verifier::audit::{EvidenceReader, EvidenceWriter, Line, Lines, NotEvidence, Part};

const LIMIT: usize = 12 << 20;

fn written(line: Line<'_>) -> Vec<u8> {
    let mut writer = EvidenceWriter::new(Vec::new()).unwrap();
    for part in [Part::Chain("a.jsonl"), Part::Line(line)] {
        writer.write(part).unwrap();
    }
    writer.finish().unwrap()
}

/// Each line's length, or the damage, after the header and the chain's name.
fn read(rest: &str) -> Vec<String> {
    let (mut reader, mut found) = (EvidenceReader::default(), Vec::new());
    let mut keep = |part: Part<'_>| {
        match part {
            Part::Line(Line::Whole(text)) => found.push(text.len().to_string()),
            Part::Damage(cause) => found.push(cause.into()),
            _ => {}
        }
        Ok::<_, NotEvidence>(())
    };
    let file = format!("[\"toolstamp/evidence/v1\"]\n[\"chain\",\"a.jsonl\"]\n{rest}");
    reader.feed(file.as_bytes(), &mut keep).unwrap();
    reader.finish(keep).unwrap();
    found
}

#[test]
fn a_record_is_written_as_it_stands_in_its_chain() {
    let expected = "[\"toolstamp/evidence/v1\"]\n[\"chain\",\"a.jsonl\"]\n{\"seq\":0}\n[\"end\"]\n";
    assert_eq!(written(Line::Whole(b"{\"seq\":0}")), expected.as_bytes());
}

#[test]
fn a_damaged_line_is_kept_unless_its_base64_would_pass_the_limit() {
    let (long, too_long) = (vec![b'x'; LIMIT / 16], vec![b'x'; LIMIT / 4 * 3]);
    assert!(written(Line::Whole(&long)).len() > long.len());
    for line in [Line::Whole(&too_long), Line::Unended(&too_long)] {
        assert!(written(line) == written(Line::TooLong));
    }
}

#[test]
fn a_line_ends_at_its_limit_however_it_arrives() {
    for (length, chunk) in [(LIMIT, LIMIT / 2), (LIMIT + 2, LIMIT + 2)] {
        let mut lines = Lines::default();
        vec![b'x'; length].chunks(chunk).for_each(|part| lines.feed(part, |_| Err(())).unwrap());
        assert_eq!(lines.rest() == Some(Line::TooLong), length > LIMIT);
    }
}

#[test]
fn damage_is_reported_once_with_its_line_and_blank_lines_may_follow_the_end() {
    assert_eq!(read("{}\n[\"end\"]\n\n\r\n"), ["2"]);
    for (rest, damage) in [("{}\njunk\n{}\njunk\n", "line 4 of"), ("{}\n{\"se", "cut short")] {
        let found = read(rest);
        assert!(found.len() == 2 && found[1].contains(damage), "{found:?}");
    }
}
