use crate::{
    base::text::{quoted, visible},
    documents::manifest::Run,
    gate::{Host, Served},
};

/// The error holds no text from an upstream server, since a model may be shown it.
pub(in crate::gate) fn check(run: &Run, root: &str, host: &dyn Host) -> Result<(), String> {
    for (file, pinned) in run.all_pins() {
        let path = if file.starts_with('/') { file.clone() } else { format!("{root}/{file}") };
        let found = host.file_digest(&path).map_err(|cause| {
            format!("cannot check the pinned file {}: {}", quoted(file), visible(&cause))
        })?;
        if found != *pinned {
            return Err(format!(
                "the file {} was pinned as {pinned} and is now {found}; restore it, or review it, update the pin and sign again",
                quoted(file)
            ));
        }
    }
    definition(run, host.served())
}

/// Whether what a server lists is what was reviewed.
pub(in crate::gate) fn definition(run: &Run, served: Served) -> Result<(), String> {
    let change = match (run.upstream(), served) {
        (Some(_), Served::Missing) => "no longer lists this tool",
        (Some(upstream), Served::Definition(found)) if found != upstream.definition => {
            "has changed this tool's definition since it was reviewed"
        }
        _ => return Ok(()),
    };
    Err(format!("the server {change}; run `toolstamp import` again, review and sign"))
}
