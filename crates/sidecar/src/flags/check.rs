//! Flags that are each valid, but that a program cannot start with.

use super::Options;

/// Gathers the reasons why a program would refuse to start.
pub struct Check<'a> {
    lacks_variable: &'a dyn Fn(&str) -> bool,
    causes: Vec<String>,
}

impl Check<'_> {
    pub fn refuse_if(&mut self, condition: bool, cause: &str) {
        self.causes.extend(condition.then(|| cause.into()));
    }

    pub fn need_variable_if(&mut self, condition: bool, flag: &str, name: &str) {
        let is_missing = condition && (self.lacks_variable)(name);
        self.refuse_if(is_missing, &format!("{flag} needs the environment variable {name}"));
    }
}

/// For any environment, such as that of a manifest.
pub fn refusals(options: &impl Options, lacks_variable: &dyn Fn(&str) -> bool) -> Vec<String> {
    let mut check = Check { lacks_variable, causes: Vec::new() };
    options.check(&mut check);
    check.causes
}

/// For the environment of this process.
pub fn ensure_usable(options: &impl Options) -> anyhow::Result<()> {
    let causes = refusals(options, &|name| variable(name).is_none());
    anyhow::ensure!(causes.is_empty(), causes.join("; "));
    Ok(())
}

/// An empty one counts as absent.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
