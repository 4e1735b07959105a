//! Sorts a class's parameters into those for us and those for the driver.

use anyhow::{Result, bail, ensure};
use cluster::names::RESERVED;
use cluster::view::Strings;

use crate::secrets;

pub(crate) fn fs_type<'a>(parameters: &'a Strings, default: &'a str) -> Result<&'a str> {
    let names_it = |key: &str| key.strip_prefix(RESERVED) == Some("fstype") || key.eq_ignore_ascii_case("fstype");
    match parameters.iter().filter(|(key, _)| names_it(key)).collect::<Vec<_>>()[..] {
        [(first, _), (second, _), ..] => bail!("the class sets the file system type twice, as {first} and {second}"),
        [(_, value)] if !value.is_empty() => Ok(value),
        _ => Ok(default),
    }
}

pub(crate) fn for_driver(parameters: &Strings) -> Result<Strings> {
    for key in parameters.keys().filter_map(|key| key.strip_prefix(RESERVED)) {
        ensure!(key == "fstype" || secrets::is_key(key), "the class has an unknown parameter {RESERVED}{key}");
    }
    Ok(parameters.clone().into_iter().filter(|(key, _)| !key.starts_with(RESERVED)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(pairs: &[(&str, &str)]) -> Strings {
        pairs.iter().map(|(key, value)| (key.replace("P/", RESERVED), (*value).into())).collect()
    }

    #[test]
    fn file_system_type() {
        for (pairs, expected) in [
            (&[][..], Some("ext4")),
            (&[("P/fstype", "xfs")], Some("xfs")),
            (&[("FSType", "xfs")], Some("xfs")),
            (&[("P/fstype", "")], Some("ext4")),
            (&[("P/fstype", "xfs"), ("fsType", "xfs")], None),
        ] {
            assert_eq!(fs_type(&given(pairs), "ext4").ok(), expected, "{pairs:?}");
        }
    }

    #[test]
    fn reserved_keys_are_kept_back_and_checked() {
        let all = given(&[
            ("P/fstype", "x"),
            ("P/secret-name", "x"),
            ("P/node-expand-secret-namespace", "x"),
            ("fsType", "x"),
        ]);
        assert_eq!(for_driver(&all).unwrap(), given(&[("fsType", "x")]));
        for typo in ["P/fs-type", "P/pv/name", "P/node-secret-name"] {
            assert!(for_driver(&given(&[(typo, "x")])).unwrap_err().to_string().contains(&typo[2..]));
        }
    }
}
