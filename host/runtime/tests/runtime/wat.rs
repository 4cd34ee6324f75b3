//! Small components, written by hand to behave as no SDK would.

/// Pieces that go before, inside and into the instantiation of the core module.
#[derive(Default)]
pub struct Parts<'a> {
    pub component: &'a str,
    pub module: &'a str,
    /// Exports of the instance that the module imports as `host`.
    pub host: &'a str,
    pub configure: &'a str,
}

pub const LOG: Parts = Parts {
    component: r#"
        (import "reeve:plugin/log@0.1.0" (instance $log
            (type $levels (enum "debug" "info" "warn" "error"))
            (export "level" (type $level (eq $levels)))
            (export "write" (func (param "level" $level) (param "message" string)))))
        (core func $log (canon lower (func $log "write") (memory $memory)))"#,
    module: r#"(import "host" "log" (func $log (param i32 i32 i32))) (data (i32.const 200) "a\0a\1b[2J\e2\80\aeb")"#,
    host: r#"(export "log" (func $log))"#,
    configure: "",
};

pub const WASI: Parts = Parts {
    component: r#"
        (import "wasi:io/poll@0.2.0" (instance $poll
            (export "pollable" (type $pollable (sub resource)))
            (export "[method]pollable.block" (func (param "self" (borrow $pollable))))))
        (alias export $poll "pollable" (type $pollable))
        (import "wasi:clocks/monotonic-clock@0.2.0" (instance $clock
            (export "pollable" (type $own (eq $pollable)))
            (export "subscribe-duration" (func (param "when" u64) (result (own $own))))))
        (import "wasi:cli/environment@0.2.0" (instance $environment
            (export "get-environment" (func (result (list (tuple string string)))))))
        (import "wasi:random/random@0.2.0" (instance $random
            (export "get-random-bytes" (func (param "len" u64) (result (list u8))))))
        (core func $block (canon lower (func $poll "[method]pollable.block")))
        (core func $timer (canon lower (func $clock "subscribe-duration")))
        (core func $variables (canon lower (func $environment "get-environment") (memory $memory) (realloc $realloc)))
        (core func $random (canon lower (func $random "get-random-bytes") (memory $memory) (realloc $realloc)))"#,
    module: r#"
        (import "host" "block" (func $block (param i32)))
        (import "host" "timer" (func $timer (param i64) (result i32)))
        (import "host" "variables" (func $variables (param i32)))
        (import "host" "random" (func $random (param i64 i32)))"#,
    host: r#"(export "block" (func $block)) (export "timer" (func $timer))
        (export "variables" (func $variables)) (export "random" (func $random))"#,
    configure: "",
};

/// `main` is the core module's rest, and `exports` the component's.
fn component(parts: &Parts, main: &str, exports: &str) -> Vec<u8> {
    let Parts { component, module, host, configure } = parts;
    let text = format!(
        r#"(component
        (core module $libc
            (memory (export "memory") 4)
            (global $next (export "next") (mut i32) (i32.const 4096))
            (func (export "realloc") (param i32 i32 i32 i32) (result i32)
                global.get $next
                (global.set $next (i32.and (i32.const -8) (i32.add (i32.const 7) (i32.add (global.get $next) (local.get 3)))))))
        (core instance $libc (instantiate $libc))
        (alias core export $libc "memory" (core memory $memory))
        (alias core export $libc "realloc" (core func $realloc))
        {component}
        (core module $main
            (import "libc" "memory" (memory 4))
            (import "libc" "next" (global $next (mut i32)))
            {module}
            (func (export "configure") (param i32 i32) (result i32) {configure} i32.const 0)
            {main})
        (core instance $main (instantiate $main (with "libc" (instance $libc)) (with "host" (instance {host}))))
        (type $problem (record (field "path" (list string)) (field "message" string)))
        (func $configure (param "settings" string) (result (result (error $problem)))
            (canon lift (core func $main "configure") (memory $memory) (realloc $realloc)))
        (instance $setup (export "problem" (type $problem)) (export "configure" (func $configure)))
        (export "reeve:plugin/setup@0.1.0" (instance $setup))
        {exports})"#
    );
    ::wat::parse_str(text).unwrap()
}

/// Passes, giving as its reason how many calls this instance has seen, up to 9. For the trigger
/// whose id is `bad`, it first runs `misdeed`. Its verdict is at address 32.
pub fn filter(parts: &Parts, misdeed: &str) -> Vec<u8> {
    let main = format!(
        r#"(table $table 1 funcref)
        (data (i32.const 32) "\01\00\00\00\40\00\00\00\01\00\00\00")
        (data (i32.const 64) "0")
        (func $recurse (call $recurse) (call $recurse))
        (func (export "check") (param $trigger i32) (result i32) (local $count i32)
            (i32.store8 (i32.const 64) (i32.add (i32.load8_u (i32.const 64)) (i32.lt_u (i32.load8_u (i32.const 64)) (i32.const 57))))
            (if (i32.eq (i32.load offset=4 (local.get $trigger)) (i32.const 3)) (then {misdeed}))
            (global.set $next (i32.const 4096))
            i32.const 32)"#
    );
    let exports = r#"
        (type $role (enum "outsider" "service" "member" "owner"))
        (type $audience (variant (case "public") (case "team") (case "private" string)))
        (type $author (record (field "id" string) (field "name" string) (field "human" bool) (field "own" bool)))
        (type $event (record (field "key" string) (field "kind" string) (field "thread" string) (field "group" string)
            (field "audience" $audience) (field "author" $author) (field "text" string) (field "time" string)
            (field "addressed" bool) (field "reply-to" string) (field "data" string)))
        (type $trigger (record (field "id" string) (field "source" string) (field "role" $role)
            (field "person" (option string)) (field "event" $event)))
        (type $verdict (variant (case "drop" string) (case "pass" string) (case "accept" string)))
        (func $check (param "trigger" $trigger) (result $verdict)
            (canon lift (core func $main "check") (memory $memory) (realloc $realloc)))
        (instance $filtering (export "role" (type $role)) (export "audience" (type $audience))
            (export "author" (type $author)) (export "event" (type $event)) (export "trigger" (type $trigger))
            (export "verdict" (type $verdict)) (export "check" (func $check)))
        (export "reeve:plugin/filtering@0.1.0" (instance $filtering))"#;
    component(parts, &main, exports)
}

/// Exports `filtering`, with a `check` of another type.
pub fn filter_of_another_shape() -> Vec<u8> {
    let exports = r#"
        (func $check (canon lift (core func $main "check")))
        (instance $filtering (export "check" (func $check)))
        (export "reeve:plugin/filtering@0.1.0" (instance $filtering))"#;
    component(&Parts::default(), r#"(func (export "check"))"#, exports)
}

/// Lays values out in memory, as the canonical ABI does.
#[derive(Default)]
struct Image(Vec<u8>);

impl Image {
    const START: usize = 256;

    fn address(&mut self, bytes: &[u8]) -> u32 {
        self.0.resize(self.0.len().next_multiple_of(4), 0);
        self.0.extend(bytes);
        (Self::START + self.0.len() - bytes.len()) as u32
    }

    fn words(&mut self, words: &[u32]) -> u32 {
        self.address(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
    }

    fn strings(&mut self, strings: &[&str]) -> Vec<u32> {
        strings.iter().flat_map(|text| [self.address(text.as_bytes()), text.len() as u32]).collect()
    }

    fn segment(&self) -> String {
        let escaped: String = self.0.iter().map(|byte| format!("\\{byte:02x}")).collect();
        format!(r#"(data (i32.const {}) "{escaped}")"#, Self::START)
    }
}

/// Answers an instance's first step with one command, and traps at its second.
pub fn worker(kind: &str, data: &str) -> Vec<u8> {
    let mut image = Image::default();
    let command = image.strings(&[kind, data]);
    let commands = image.words(&command);
    let output = image.words(&[0, 0, 0, commands, 1]);
    let main = format!(
        r#"{} (global $used (mut i32) (i32.const 0))
        (func (export "step") (param i32 i32 i32 i32) (result i32)
            (if (global.get $used) (then unreachable))
            (global.set $used (i32.const 1))
            i32.const {output})"#,
        image.segment()
    );
    let exports = r#"
        (type $item (record (field "kind" string) (field "data" string)))
        (type $output (record (field "state" (list u8)) (field "commands" (list $item))))
        (func $step (param "state" (list u8)) (param "events" (list $item)) (result (result $output (error string)))
            (canon lift (core func $main "step") (memory $memory) (realloc $realloc)))
        (func $migrate (param "from-version" string) (param "state" (list u8)) (result (result (list u8) (error string)))
            (canon lift (core func $main "step") (memory $memory) (realloc $realloc)))
        (instance $stepping (export "item" (type $item)) (export "output" (type $output))
            (export "step" (func $step)) (export "migrate" (func $migrate)))
        (export "reeve:plugin/stepping@0.1.0" (instance $stepping))"#;
    component(&Parts::default(), &main, exports)
}

/// Describes tools, each given as its name, parameters and one need.
pub fn tool(specs: &[[&str; 3]]) -> Vec<u8> {
    let mut image = Image::default();
    let mut records = Vec::new();
    for &[name, parameters, need] in specs {
        records.extend(image.strings(&[name, "", parameters]));
        let need = image.strings(&[need]);
        records.extend([image.words(&need), 1]);
    }
    let records = image.words(&records);
    let list = image.words(&[records, specs.len() as u32]);
    let main = format!(
        r#"{} (func (export "describe") (result i32) i32.const {list})
        (func (export "call") (param i32 i32 i32 i32 i32) (result i32) unreachable)"#,
        image.segment()
    );
    let import = r#"
        (import "reeve:plugin/capabilities@0.1.0" (instance $capabilities (export "device" (type (sub resource)))))
        (alias export $capabilities "device" (type $device))"#;
    let exports = r#"
        (type $spec (record (field "name" string) (field "description" string) (field "parameters" string)
            (field "needs" (list string))))
        (func $describe (result (list $spec)) (canon lift (core func $main "describe") (memory $memory)))
        (func $call (param "name" string) (param "arguments" string) (param "device" (borrow $device))
            (result (result string (error string)))
            (canon lift (core func $main "call") (memory $memory) (realloc $realloc)))
        (instance $calling (export "spec" (type $spec)) (export "describe" (func $describe)) (export "call" (func $call)))
        (export "reeve:plugin/calling@0.1.0" (instance $calling))"#;
    component(&Parts { component: import, ..Parts::default() }, &main, exports)
}
