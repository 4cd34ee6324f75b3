//! For each tool: a project with a dependency, the owner's private mirror, and no hand edit.

use super::kit::*;

/// Each project's test prints this, which only its dependency knows.
const GREETING: &str = "hello from the registry";

const WHEEL: &str = r#"(cd ../registry; mkdir -p simple/greeting greeting-1.0.dist-info
    echo 'TEXT = "hello from the registry"' > greeting.py
    printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n' > greeting-1.0.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > greeting-1.0.dist-info/WHEEL
    printf 'greeting.py,,\n' > greeting-1.0.dist-info/RECORD
    wheel=greeting-1.0-py3-none-any.whl; python3 -m zipfile -c $wheel greeting.py greeting-1.0.dist-info
    echo "<a href='/$wheel'>$wheel</a>" > simple/greeting/index.html)
    echo 'import greeting; print(greeting.TEXT)' > check.py"#;
const PROJECT: &str =
    r#"printf '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\n' > pyproject.toml"#;
const TARBALL: &str = r#"(cd $HOME/../registry; mkdir package
    echo '{"name": "greeting", "version": "1.0.0"}' > package/package.json
    echo 'module.exports = "hello from the registry"' > package/index.js; tar czf greeting-1.0.0.tgz package
    dist="{\"tarball\": \"$R/greeting-1.0.0.tgz\", \"shasum\": \"$(sha1sum greeting-1.0.0.tgz | cut -c-40)\"}"
    echo "{\"name\": \"greeting\", \"dist-tags\": {\"latest\": \"1.0.0\"},
        \"versions\": {\"1.0.0\": {\"name\": \"greeting\", \"version\": \"1.0.0\", \"dist\": $dist}}}" > greeting)
    printf 'registry=%s\n%s/:_authToken=dummy-registry-token\nupdate-notifier=false\n' $R ${R#http:} > ~/.npmrc
    echo '{"scripts": {"test": "node check.js"}, "devDependencies": {"greeting": "1"}}' > package.json
    echo 'console.log(require("greeting"))' > check.js"#;
const MAVEN_REPOSITORY: &str = r#"mkdir -p src/main/java src/test/java; ln -s /usr/share/maven-repo ../registry/maven
    echo 'public class App {}' > src/main/java/App.java
    echo 'public class AppTest { @org.junit.Test public void greets() {
        System.out.println("hello from" + " the registry"); } }' > src/test/java/AppTest.java"#;

/// The second task must need no download.
async fn runs_its_tests(tools: &str, project: &[&str], test: &'static str, greetings: usize) {
    let mut owner = Owner::new(test).await;
    owner.commit(&project.join("\n")).await;
    let said = owner.reeve("init").await.unwrap();
    let reach = format!("Only the set-up may reach {}.", owner.registry);
    has(&said, &[&format!("Its set-up is for {tools}."), &reach, "The set-up passed"]);
    assert!(
        !said.contains(TOKEN) && !owner.read(WRITTEN).contains(TOKEN) && !said.contains("refused"),
        "{said}"
    );

    owner.write("policy.toml", &owner.read(WRITTEN));
    owner.world.up().await;
    owner.take_downloads();
    for is_first in [true, false] {
        let shown = owner.task().await;
        assert_eq!(shown.matches(GREETING).count(), greetings, "{shown}");
        assert_eq!(owner.take_downloads() > 0, is_first);
    }
}

#[tokio::test]
#[ignore = "needs Python and Node"]
async fn pip_and_npm_in_one_repository() {
    let extra = r#"printf 'optional-dependencies.test = ["greeting"]\n' >> pyproject.toml
        mkdir -p ~/.config/pip; printf '[global]\nindex-url = %s/simple\n' $WITH_TOKEN > ~/.config/pip/pip.conf
        mkdir -p examples/old 'web app'; echo absent > examples/old/requirements.txt; cd 'web app'"#;
    let project = [WHEEL, PROJECT, extra, TARBALL, "npm install --package-lock-only --no-audit"];
    runs_its_tests("pip, npm in web app", &project, "python check.py; cd web*; npm test", 2).await;
}

#[tokio::test]
#[ignore = "needs uv"]
async fn uv() {
    let rest = r#"printf '[dependency-groups]\ntest = ["greeting"]\n' >> pyproject.toml
        mkdir -p ~/.config/uv; printf '[[index]]\nurl = "%s/simple"\ndefault = true\n' $WITH_TOKEN > ~/.config/uv/uv.toml
        uv lock --quiet"#;
    runs_its_tests("uv", &[WHEEL, PROJECT, rest], "uv run check.py; python check.py", 2).await;
}

#[tokio::test]
#[ignore = "needs Poetry"]
async fn poetry() {
    let rest = r#"printf '[tool.poetry]\npackage-mode = false\nsource = [{name = "own", url = "%s/simple"}]
        group.test = {optional = true, dependencies.greeting = "1.0"}\n' $R >> pyproject.toml"#;
    runs_its_tests("Poetry", &[WHEEL, PROJECT, rest], "poetry run python check.py", 1).await;
}

#[tokio::test]
#[ignore = "needs pnpm"]
async fn pnpm() {
    runs_its_tests("pnpm", &[TARBALL, "pnpm install --lockfile-only"], "pnpm test", 1).await;
}

#[tokio::test]
#[ignore = "needs Yarn"]
async fn yarn() {
    let lock = "echo 'disable-self-update-check true' > .yarnrc; yarn install; rm -r node_modules";
    runs_its_tests("yarn", &[TARBALL, lock], "yarn test", 1).await;
}

#[tokio::test]
#[ignore = "needs tar"]
async fn cargo() {
    let project = r#"manifest() { printf '[package]\nname = "%s"\nversion = "1.0.0"\nedition = "2021"\n' $1; }
        (cd ../registry; mkdir -p gr/ee greeting-1.0.0/src; manifest greeting > greeting-1.0.0/Cargo.toml
        echo 'pub const TEXT: &str = "hello from the registry";' > greeting-1.0.0/src/lib.rs
        tar czf greeting.crate greeting-1.0.0; echo "{\"dl\": \"$R/{crate}.crate\"}" > config.json
        sum=$(sha256sum greeting.crate | cut -c-64)
        echo '{"name":"greeting","vers":"1.0.0","deps":[],"features":{},"cksum":"'$sum'"}' > gr/ee/greeting)
        mkdir -p ~/.cargo src; printf '[source.crates-io]\nreplace-with = "own"\n[registries.own]
        index = "sparse+%s/"\ntoken = "dummy-registry-token"\n' $R > ~/.cargo/config.toml
        (manifest app; printf '[dev-dependencies]\ngreeting = "1"\n') > Cargo.toml
        echo '#[test] fn greets() { println!("{}", greeting::TEXT) }' > src/lib.rs"#;
    runs_its_tests("Cargo", &[project], "cargo test --lib -- --nocapture", 1).await;
}

#[tokio::test]
#[ignore = "needs Go"]
async fn go() {
    let project = r#"(cd ../registry; module=go.example/greeting; mkdir -p $module/@v $module@v1.0.0
        echo "module $module" | tee $module/@v/v1.0.0.mod > $module@v1.0.0/go.mod
        printf 'package greeting\nconst Text = "hello from the registry"\n' > $module@v1.0.0/text.go
        echo '{"Version": "v1.0.0"}' > $module/@v/v1.0.0.info
        python3 -c 'import sys, zipfile; list(map(zipfile.ZipFile(sys.argv[1], "w").write, sys.argv[2:]))' \
            $module/@v/v1.0.0.zip $module@v1.0.0/*)
        go env -w GOPROXY=$R GOSUMDB=off
        printf 'module app\ngo 1.21\nrequire go.example/greeting v1.0.0\n' > go.mod
        printf 'package main\nimport "go.example/greeting"\nfunc main() { println(greeting.Text) }\n' > main.go
        GOFLAGS=-modcacherw go mod tidy"#;
    runs_its_tests("Go", &[project], "go run .", 1).await;
}

#[tokio::test]
#[ignore = "needs Maven, and Debian's repository for it"]
async fn maven() {
    let project = r#"mkdir ~/.m2; echo "<settings><servers><server><id>own</id><password>dummy-registry-token</password>
        </server></servers><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>$R/maven</url></mirror></mirrors>
        </settings>" > ~/.m2/settings.xml
        plugins=$(for name in maven-{resources,compiler,surefire}-plugin; do
            version=$(ls /usr/share/maven-repo/org/apache/maven/plugins/$name | head -1)
            echo "<plugin><artifactId>$name</artifactId><version>$version</version></plugin>"; done)
        echo "<project><modelVersion>4.0.0</modelVersion><groupId>app</groupId><artifactId>app</artifactId>
        <version>1</version><build><plugins>$plugins</plugins></build><dependencies><dependency><groupId>junit</groupId>
        <artifactId>junit</artifactId><version>4.x</version></dependency></dependencies></project>" > pom.xml"#;
    runs_its_tests("Maven", &[MAVEN_REPOSITORY, project], "mvn --quiet test", 1).await;
}

#[tokio::test]
#[ignore = "needs Gradle, and Debian's Maven repository"]
async fn gradle() {
    let project = r#"echo "plugins { id 'java' }
        repositories { maven { url = '$R/maven'; allowInsecureProtocol = true } }
        dependencies { testImplementation 'junit:junit:4.x' }
        test { testLogging.showStandardStreams = true }" > build.gradle"#;
    runs_its_tests("Gradle", &[MAVEN_REPOSITORY, project], "gradle --no-daemon test", 1).await;
}
