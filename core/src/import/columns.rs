//! What each column holds, by its heading.

const ADDRESS: &str = "email emails mail emailaddress address recipient recipientemail recipientaddress to toemail \
                       toaddress rcpt почта электроннаяпочта элпочта адрес адресэлектроннойпочты emailадрес получатель \
                       кому емейл имейл";
const SENDER: &str = "from sender replyto returnpath отправител откого";
const DATE: &str =
    "date time created bouncedat suppressedat unsubscribedat complainedat addedat updatedat when дата время когда";
const CAUSE: &str = "origin reason type status cause why event category state kind severity result classification \
                     причина статус тип событие результат состояние";
const NOTE: &str =
    "reply response error detail diagnostic description code comment note ответ ошибк код описание коммент примечание";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Column {
    Cause,
    Note,
    Date,
    List,
    Expiry,
    Other,
}

impl Column {
    /// `heading` is in the form that [`heading`] gives.
    pub fn named(heading: &str) -> Self {
        let has_any = |words: &str| words.split(' ').any(|word| heading.contains(word));
        match heading {
            "list" | "listname" | "рассылка" | "список" => Self::List,
            "expiresat" => Self::Expiry,
            _ if has_any("expir zone optin confirm birth рожден") || has_any(SENDER) => Self::Other,
            _ if has_any(DATE) => Self::Date,
            _ if has_any(CAUSE) => Self::Cause,
            _ if has_any(NOTE) && !has_any("post zip area country promo") => Self::Note,
            _ => Self::Other,
        }
    }
}

/// Only the letters and digits, in lower case: `E-mail` and `EMAIL` are one heading.
pub(super) fn heading(cell: &str) -> String {
    cell.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub(super) fn is_address_heading(heading: &str) -> bool {
    ADDRESS.split(' ').any(|known| known == heading)
}

pub(super) fn is_sender_heading(heading: &str) -> bool {
    SENDER.split(' ').any(|word| heading.contains(word))
}
