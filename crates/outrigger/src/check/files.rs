//! Manifests in files, in folders and on standard input.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, Spanned};
use walkdir::WalkDir;

use super::inventory::Inventory;
use crate::cli::Progress;

pub const STANDARD_INPUT: &str = "-";
const MOST_MEBIBYTES: u64 = 16;
const MOST_LEVELS: usize = 64;
const MOST_VALUES: usize = 1_000_000;

/// Objects that name no namespace get `namespace`.
pub fn read(paths: &[PathBuf], recursive: bool, namespace: Option<String>) -> Inventory {
    let mut inventory = Inventory::for_files(namespace);
    for path in paths {
        if path == Path::new(STANDARD_INPUT) {
            add(&mut inventory, "standard input", text_of(std::io::stdin()));
        } else {
            add_path(&mut inventory, path, recursive);
        }
    }
    inventory
}

fn add_path(inventory: &mut Inventory, path: &Path, recursive: bool) {
    let progress = Progress::start(path.display());
    for entry in WalkDir::new(path).max_depth(if recursive { usize::MAX } else { 1 }).sort_by_file_name() {
        match entry {
            // A file that was named is read whatever it is called.
            Ok(entry) if is_manifest(entry.path()) || (entry.depth() == 0 && !entry.path().is_dir()) => {
                let name = entry.path().display().to_string();
                progress.show(format_args!("Reading {name}"));
                add(inventory, &name, File::open(entry.path()).map_err(Into::into).and_then(text_of));
            }
            Ok(_) => {}
            Err(error) => {
                let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
                inventory.complain(error.path().unwrap_or(path).display(), cause);
            }
        }
    }
}

fn is_manifest(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)) && path.is_file()
}

fn text_of(source: impl Read) -> Result<String> {
    let (limit, mut bytes) = (MOST_MEBIBYTES << 20, Vec::new());
    source.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "larger than the limit of {MOST_MEBIBYTES} MiB");
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn add(inventory: &mut Inventory, name: &str, text: Result<String>) {
    let text = match text {
        Ok(text) => text,
        Err(error) => return inventory.complain(name, error),
    };
    match documents(&text) {
        Ok(documents) => {
            for Spanned { value, referenced, .. } in documents {
                inventory.add(&format!("{name}:{}", referenced.line()), value);
            }
        }
        Err(error) => {
            let (line, cause) = describe(&error, &text);
            inventory.complain(format_args!("{name}:{line}"), cause);
        }
    }
}

fn documents(text: &str) -> Result<Vec<Spanned<Value>>, Box<Error>> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MOST_LEVELS,
            // Beyond what the scanner reads ahead, so that it is the limit above that answers.
            flow_nesting_limit: 2048,
            max_nodes: MOST_VALUES,
            max_documents: MOST_VALUES,
            max_events: 4 * MOST_VALUES,
            enforce_alias_anchor_ratio: false,
        },
        // As kubectl has it.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        strict_booleans: true,
        emit_comments: false,
        // A snippet could show a Secret.
        with_snippet: false,
    };
    Ok(serde_saphyr::from_multiple_with_options(text, options)?)
}

/// The line and the cause.
fn describe(error: &Error, text: &str) -> (usize, String) {
    let line = error.location().and_then(|place| usize::try_from(place.line()).ok()).unwrap_or(1);
    match (error, template_before(text, line)) {
        (Error::Budget { breach: BudgetBreach::Depth { .. }, .. }, _) => {
            (line, format!("nested deeper than the limit of {MOST_LEVELS} levels"))
        }
        (Error::Budget { breach: BudgetBreach::Nodes { .. }, .. }, _) => {
            (line, format!("more than the limit of {MOST_VALUES} values"))
        }
        // Within an alias, the library passes on a breach as text.
        _ if error.to_string().contains("budget breached") => {
            (line, format!("its aliases expand beyond the limit of {MOST_VALUES} values"))
        }
        (_, Some(line)) => (line, super::inventory::UNRENDERED.into()),
        (_, None) => (line, format!("not valid YAML: {error}")),
    }
}

/// The first line with a template's action, in the document that broke at line `end`.
fn template_before(text: &str, end: usize) -> Option<usize> {
    (1..=end).zip(text.lines()).fold(None, |found, (number, line)| match line.trim_start() {
        _ if line.starts_with("---") && number < end => None,
        line => found.or((line.contains("{{") && !line.starts_with('#')).then_some(number)),
    })
}
