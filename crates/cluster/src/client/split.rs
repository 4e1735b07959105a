//! Finds the objects in a reply while it arrives, so that no list is ever held whole.

/// Cuts out the JSON objects that open at one depth. It trusts the syntax; whoever decodes an object checks it.
pub(super) struct Splitter {
    wanted_depth: usize,
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The part of the current object that came in earlier pieces.
    partial: Vec<u8>,
    /// The reply without those objects.
    pub rest: Vec<u8>,
}

impl Splitter {
    /// For a watch, whose events stand side by side.
    pub fn of_events() -> Self {
        Self::at(0)
    }

    /// For a list, whose objects stand in an array in the outer object. Each leaves `{}` in its place.
    pub fn of_items() -> Self {
        Self::at(2)
    }

    fn at(wanted_depth: usize) -> Self {
        Self { wanted_depth, depth: 0, in_string: false, escaped: false, partial: Vec::new(), rest: Vec::new() }
    }

    pub fn feed(&mut self, piece: &[u8], each: &mut dyn FnMut(&[u8])) {
        let (mut at, mut start) = (0, 0);
        while let Some(bracket) = self.next_bracket(piece, at) {
            at = bracket + 1;
            let opens = matches!(piece[bracket], b'{' | b'[');
            self.depth = if opens { self.depth + 1 } else { self.depth.saturating_sub(1) };
            if opens && self.depth == self.wanted_depth + 1 {
                self.keep_rest(&piece[start..bracket]);
                self.keep_rest(b"{}");
                start = bracket;
            } else if !opens && self.depth == self.wanted_depth {
                self.emit(&piece[start..at], each);
                start = at;
            }
        }
        if self.depth > self.wanted_depth {
            self.partial.extend(&piece[start..]);
        } else {
            self.keep_rest(&piece[start..]);
        }
    }

    fn next_bracket(&mut self, piece: &[u8], mut at: usize) -> Option<usize> {
        while at < piece.len() {
            if self.escaped {
                self.escaped = false;
            } else if self.in_string {
                at += memchr::memchr2(b'"', b'\\', &piece[at..])?;
                (self.in_string, self.escaped) = (piece[at] == b'\\', piece[at] == b'\\');
            } else {
                match piece[at] {
                    b'"' => self.in_string = true,
                    b'{' | b'[' | b'}' | b']' => return Some(at),
                    _ => {}
                }
            }
            at += 1;
        }
        None
    }

    fn emit(&mut self, end: &[u8], each: &mut dyn FnMut(&[u8])) {
        if self.partial.is_empty() {
            return each(end);
        }
        let mut whole = std::mem::take(&mut self.partial);
        whole.extend(end);
        each(&whole);
    }

    /// A watch never ends, and has nothing between its events.
    fn keep_rest(&mut self, bytes: &[u8]) {
        if self.wanted_depth > 0 {
            self.rest.extend(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn random_value(random: &mut fastrand::Rng, depth: u32) -> Value {
        let text = |random: &mut fastrand::Rng| -> String {
            (0..random.usize(..6)).map(|_| random.choice(['{', '}', '[', ']', '"', '\\', '\n', 'é']).unwrap()).collect()
        };
        match random.u8(..3) {
            0 if depth > 0 => (0..random.usize(..3)).map(|_| random_value(random, depth - 1)).collect(),
            1 if depth > 0 => json!({text(random): random_value(random, depth - 1)}),
            _ => text(random).into(),
        }
    }

    fn split(mut splitter: Splitter, text: &str, random: &mut fastrand::Rng) -> (Vec<Value>, Vec<u8>) {
        let mut found = Vec::new();
        for piece in text.as_bytes().chunks(random.usize(1..40)) {
            splitter.feed(piece, &mut |object| found.push(serde_json::from_slice(object).unwrap()));
        }
        (found, splitter.rest)
    }

    #[test]
    fn objects_come_out_whole_however_the_reply_is_cut() {
        for mut random in fuzz::cases(500) {
            let items: Vec<_> = (0..random.usize(..5)).map(|_| json!({"spec": random_value(&mut random, 4)})).collect();
            let list = json!({"apiVersion": "[{", "items": items, "metadata": {"resourceVersion": "7"}});
            let (found, rest) = split(Splitter::of_items(), &list.to_string(), &mut random);
            assert_eq!(found, items);
            assert_eq!(serde_json::from_slice::<Value>(&rest).unwrap()["metadata"], list["metadata"]);
            let events = items.iter().map(Value::to_string).collect::<Vec<_>>().join("\n");
            assert_eq!(split(Splitter::of_events(), &events, &mut random), (items, Vec::new()));
        }
    }

    /// Whatever a cut-off or damaged list yields, it counts only if every object and the rest decode.
    #[test]
    fn a_damaged_list_never_passes_for_a_whole_one() {
        let sample = r#"{"metadata":{"continue":"]"},"items":[{"a":"\\\"}{"},{"b":[{},[1]],"é":"\\"},{}]}"#;
        fuzz::assert_both_outcomes(fuzz::mutants(&[sample], 5000).map(|bytes| {
            let [whole, in_pieces] = [usize::MAX, 1 + bytes.len() % 5].map(|length| {
                let (mut splitter, mut items) = (Splitter::of_items(), Vec::new());
                for piece in bytes.chunks(length) {
                    splitter.feed(piece, &mut |item| items.push(serde_json::from_slice(item).ok()));
                }
                items.into_iter().collect::<Option<Vec<Value>>>().zip(serde_json::from_slice(&splitter.rest).ok())
            });
            assert_eq!(whole, in_pieces);
            let rejoined = whole.map(|(items, rest): (_, Value)| (items, rest["items"].as_array().map(Vec::len)));
            match (&rejoined, serde_json::from_slice::<Value>(&bytes)) {
                (Some((items, Some(count))), Ok(list)) if items.len() == *count => {
                    let listed = list["items"].as_array().unwrap();
                    assert!(listed == items || listed.iter().any(|item| !item.is_object()));
                }
                (ours, theirs) => assert_eq!(ours.is_some(), theirs.is_ok()),
            }
            rejoined.is_some()
        }));
    }
}
