//! The validation rules that recur in the schemas, in CEL.

use serde_json::{Value, json};

pub(super) fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

pub(super) fn fixed(field: &str) -> [Value; 1] {
    [rule("self == oldSelf", &format!("{field} is immutable"))]
}

pub(super) fn not_empty(field: &str) -> [Value; 1] {
    [rule("size(self) > 0", &format!("{field} cannot be empty"))]
}

pub(super) fn stays(field: &str) -> Value {
    rule(&format!("!has(oldSelf.{field}) || has(self.{field})"), &format!("{field} cannot be removed"))
}

pub(super) fn one_of(a: &str, b: &str) -> [Value; 3] {
    let exactly_one = format!("(has(self.{a}) && !has(self.{b})) || (!has(self.{a}) && has(self.{b}))");
    [stays(a), stays(b), rule(&exactly_one, &format!("set exactly one of {a} and {b}"))]
}

pub(super) fn names_an_object() -> Value {
    rule("has(self.name) && has(self.__namespace__)", "the reference needs a name and a namespace")
}

pub(super) fn names_one_object_for_good() -> [Value; 3] {
    let same_name = "self.name == oldSelf.name && self.__namespace__ == oldSelf.__namespace__";
    let same_uid = "!has(oldSelf.uid) || (has(self.uid) && self.uid == oldSelf.uid)";
    [names_an_object(), rule(same_name, "name and namespace are immutable"), rule(same_uid, "uid is immutable")]
}
