//! Hosts in network namespaces, on one bridge. It takes root and iproute2.

use std::process::Command;

fn ip(arguments: &str) -> bool {
    let mut command = Command::new("ip");
    command.env("PATH", super::search_path()).args(arguments.split(' '));
    command.status().unwrap().success()
}

/// This process is on it too. It is taken down when dropped.
pub struct Network {
    name: String,
    /// The first three numbers of each address, in the range that is set aside for tests.
    subnet: String,
    hosts: Vec<Host>,
}

#[derive(Clone)]
pub struct Host {
    /// That of its namespace, and of its port on the bridge.
    name: String,
    bridge: String,
    pub address: String,
}

impl Network {
    pub fn new() -> Self {
        let id = std::process::id();
        let (name, subnet) = (format!("brisa{id}"), format!("198.18.{}", id % 256));
        assert!(ip(&format!("link add {name} up type bridge")));
        let network = Self { name, subnet, hosts: Vec::new() };
        assert!(ip(&format!("address add {}.1/24 dev {}", network.subnet, network.name)));
        network
    }

    pub fn add_host(&mut self) -> Host {
        let number = self.hosts.len() + 2;
        let (name, address) =
            (format!("{}-{number}", self.name), format!("{}.{number}", self.subnet));
        let host = Host { name, bridge: self.name.clone(), address };
        self.hosts.push(host.clone());
        let Host { name, address, .. } = &host;
        for step in [
            format!("netns add {name}"),
            format!("link add {name} up type veth peer name own netns {name}"),
            format!("-netns {name} address add {address}/24 dev own"),
            format!("-netns {name} link set own up"),
            format!("-netns {name} link set lo up"),
        ] {
            assert!(ip(&step));
        }
        host.join();
        host
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.hosts.iter().for_each(|host| _ = ip(&format!("netns delete {}", host.name)));
        ip(&format!("link delete {}", self.name));
    }
}

impl Host {
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("ip");
        command.env("PATH", super::search_path()).args(["netns", "exec", &self.name, program]);
        command
    }

    /// Its packets vanish, and neither side is told.
    pub fn cut_off(&self) {
        assert!(ip(&format!("link set {} nomaster", self.name)));
    }

    pub fn join(&self) {
        assert!(ip(&format!("link set {} master {}", self.name, self.bridge)));
    }
}
