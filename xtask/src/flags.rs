//! Writes `docs/flags.md` from what the built programs say to `--help`.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::build::{self, PROGRAMS};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/flags.md");
const HEAD: &str = "\
<!-- Written by `cargo xtask flags`. -->
# Flags

[Running](running.md#flags) has the syntax, and the retired flags that are still accepted.
";

pub fn write() -> Result<()> {
    Ok(std::fs::write(FILE, page()?)?)
}

fn page() -> Result<String> {
    let folder = build::programs(|command| command)?;
    let mut programs = Vec::new();
    for (name, _) in PROGRAMS.into_iter().filter(|(name, _)| *name != "outrigger") {
        programs.push((name, Help::parse(&help(&folder.join(name), &[])?)));
    }
    let mut page = HEAD.to_owned();
    write_shared(&mut page, "All programs but outrigger", &mut programs, |_| true)?;
    write_shared(&mut page, "All controllers", &mut programs, |help| help.has("--leader-election"))?;
    for (name, help) in &programs {
        write_section(&mut page, name, &help.about, &help.flags)?;
    }
    write_commands(&mut page, &folder.join("outrigger"))?;
    Ok(page)
}

fn help(program: &Path, command: &[&str]) -> Result<String> {
    let output = Command::new(program).args(command).arg("--help").output()?;
    ensure!(output.status.success(), "{} {command:?} --help ended with {}", program.display(), output.status);
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

struct Help {
    about: String,
    flags: Vec<Flag>,
}

#[derive(Clone, Debug, PartialEq)]
struct Flag {
    name: String,
    meaning: String,
}

impl Help {
    fn parse(text: &str) -> Self {
        /// Clap indents a flag by this much at most, and its description by more.
        const INDENT: usize = 6;
        let mut flags: Vec<Flag> = Vec::new();
        for line in text.lines().skip_while(|line| *line != "Options:").skip(1) {
            let words = line.trim_start();
            if words.starts_with('-') && line.len() - words.len() <= INDENT {
                let (syntax, meaning) = words.split_once("  ").unwrap_or((words, ""));
                let name = syntax.split(['<', '[']).next().unwrap_or_default();
                flags.push(Flag { name: name.trim().into(), meaning: meaning.trim().into() });
            } else if let Some(flag) = flags.last_mut() {
                flag.meaning = format!("{} {words}", flag.meaning).trim().into();
            }
        }
        Self { about: format!("{}.", text.lines().next().unwrap_or_default()), flags }
    }

    fn has(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.name == name)
    }
}

impl Flag {
    fn row(&self) -> String {
        let Some((before, rest)) = self.meaning.split_once(" [default: ") else {
            return format!("| `{}` | | {} |", self.name, self.meaning);
        };
        let (default, after) = rest.split_once(']').unwrap_or((rest, ""));
        let default = if default == r#""""# { String::new() } else { format!("{default} ") };
        let after = after.replace(r#" [default: ""]"#, "").replace("[possible values: ", "(").replace(']', ")");
        format!("| `{}` | {default}| {before}{after} |", self.name)
    }
}

/// Moves the flags that are alike in all programs of a group to a section of their own.
fn write_shared(page: &mut String, title: &str, programs: &mut [(&str, Help)], is_in: fn(&Help) -> bool) -> Result<()> {
    let mut group: Vec<_> = programs.iter_mut().filter(|(_, help)| is_in(help)).collect();
    let mut shared = group.first().map(|(_, help)| help.flags.clone()).unwrap_or_default();
    shared.retain(|flag| group.iter().all(|(_, help)| help.flags.contains(flag)));
    for (_, help) in &mut group {
        help.flags.retain(|flag| !shared.contains(flag));
    }
    let names: Vec<_> = group.iter().map(|(name, _)| format!("[{name}](#{name})")).collect();
    write_section(page, title, &names.join(",\n"), &shared)
}

fn write_section(page: &mut String, title: &str, about: &str, flags: &[Flag]) -> Result<()> {
    ensure!(!flags.is_empty(), "found no flags for {title}");
    writeln!(page, "\n## {title}\n\n{about}\n\n| Flag | Default | Meaning |\n|---|---|---|")?;
    Ok(flags.iter().try_for_each(|flag| writeln!(page, "{}", flag.row()))?)
}

fn write_commands(page: &mut String, program: &Path) -> Result<()> {
    let overview = help(program, &[])?;
    writeln!(page, "\n## outrigger\n\n```text\n{overview}\n```")?;
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    for command in listed.map_while(|line| line.split_whitespace().next()).filter(|command| *command != "help") {
        writeln!(page, "\n### outrigger {command}\n\n```text\n{}\n```", help(program, &[command])?)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_is_current() {
        assert!(std::fs::read_to_string(FILE).unwrap() == page().unwrap(), "run `cargo xtask flags`");
    }

    #[test]
    fn both_of_claps_layouts_become_rows() {
        for (options, row) in [
            ("      --level <LEVEL>\n          -1 is nobody [default: 1]", "| `--level` | 1 | -1 is nobody |"),
            ("      --elect[=<BOOL>]  Lead [default: false]", "| `--elect` | false | Lead |"),
            ("      --in <IN>  Where [default: here] [default: \"\"]", "| `--in` | here | Where |"),
            ("      --as <AS>  Form [default: a] [possible values: a, b]", "| `--as` | a | Form (a, b) |"),
            ("  -h, --help\n          Print help\n", "| `-h, --help` | | Print help |"),
        ] {
            let help = Help::parse(&format!("About\n\nOptions:\n{options}"));
            assert_eq!(help.flags.iter().map(Flag::row).collect::<Vec<_>>(), [row]);
        }
    }
}
