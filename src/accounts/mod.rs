//! Projects, and who may open them: keys and members. The API, the dashboard and the commands share these operations.
//!
//! Most take the database and not the service, so a command works whether or not a server is running.

pub mod audit;
pub mod controls;
pub mod keys;
pub mod members;
mod password;
pub mod projects;
pub mod review;
pub mod sign_in;

use std::str::FromStr;

/// The name of a project or a key.
#[derive(Debug, Clone)]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim();
        if !(1..=100).contains(&name.chars().count()) || name.contains(char::is_control) {
            return Err("is not one line of 1 to 100 characters");
        }
        Ok(Self(name.to_owned()))
    }
}
