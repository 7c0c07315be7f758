### The dashboard in English. Every language has the same phrases, with the same variables.

## Everywhere

sections = Sections
section-overview = Overview
section-emails = Emails
section-reports = Reports
section-webhooks = Webhooks
section-domains = Domains
section-stop-list = Stop-list
section-routes = Routes
section-keys = API keys
section-settings = Settings
skip-to-content = Skip to content
dev-mode-hint = Development mode: no mail leaves this machine, and all of it lands here.
language = Language
theme = Theme
theme-system = Follow the system
theme-light = Light
theme-dark = Dark
add = Add
apply = Apply
cancel = Cancel
close = Close
copy = Copy
create = Create
find = Search
more = More
remove = Remove
revoke = Revoke
save = Save
saved = Saved
send = Send
added = Added
created = Created
name = Name
status = Status
any-status = Any status
time = Time
since = From
until = To
pages = Pages
newer = Newer
older = Older
lapses = Until
nothing-found = Nothing found
clear-filters = Clear filters
milliseconds = { $count } ms
seconds = { $count } s
minutes = { $count } min
hours = { $count } h
kilobytes = { $count } KB

## Signing in and the account

welcome = Welcome to Synapsea
first-run-hint = Create the owner’s account. You can invite your team afterwards.
create-account = Create account
join-title = Join “{ $project }”
join-hint = Choose a password. If you already have an account here, enter its address and password.
join = Join
console-link-title = Open the link from the console
console-link-hint = Nobody has an account yet. When Synapsea starts, it prints a link that lets you in. If you have lost it, restart the server.
dev-link-hint = In development mode, the link that the console prints signs you in without a password.
sign-in-title = Sign in
sign-in = Sign in
sign-out = Sign out
email-address = Email
password = Password
password-hint = At least 10 characters.
lost-password = Forgot your password?
lost-password-hint = Run this on the server, with its settings (from the package: sudo synapsea-admin). It prints a new one.
account = Account
appearance = Language and theme
appearance-hint = Remembered in this browser. Times are shown in its time zone.
change-password = Change password
change-password-hint = This signs you out on every other device.
current-password = Current password
new-password = New password
password-changed = Password changed

## API keys

keys-hint = For the HTTP API, and as the password for SMTP.
key = Key
create-key = Create key
key-name-example = Production backend
access = Access
permission-full = Full access
permission-send_only = Sending only
permission-admin = Admin
permission-hint-admin = Manages routes, and acts in any project that it names. It belongs to the whole installation.
permission-hint-full = Sends and reads mail, and manages domains, webhooks and the stop-list.
permission-hint-send_only = Sends mail, and can read or change nothing.
no-keys = No keys yet
no-keys-hint = Create one so that your application can send mail.
key-created = Key created. Save it now
key-hint = It will not be shown again: only its hash is stored.
try-key = Try it
revoke-key-question = Revoke “{ $name }”? Applications that use it will stop working at once.
key-revoked = Key revoked

## Projects and members

project = Project
projects = Projects
new-project = New project
new-project-hint = A project has its own keys, domains, webhooks, emails and stop-list.
alert-email = Address for alerts
alert-email-hint = Gets an email when an endpoint runs out of retries.
members = Members
role = Role
role-member = Member
role-owner = Owner
role-hint-member = Works in this project, and sees no other.
role-hint-owner = Has every project, creates new ones, and invites and removes people.
you = you
invite = Invite
invite-title = Invite by link
create-link = Create link
invitation-created = The invitation is ready
invitation-hint = Send this link to your colleague. It works once, lasts 7 days, and will not be shown again.
open-invitation = Invitation
invitation-revoked = Invitation revoked
remove-question-member = Remove { $email } from this project?
remove-question-owner = Remove the owner { $email }? They will lose every project.
member-removed = Member removed

## Refusals

problem-title = That did not work
to-dashboard = Back to the dashboard
problem-not-found = There is no such page, or you have no access to it. Emails and requests are also removed when their retention ends.
problem-signed-out = Sign in to go on.
problem-owners-only = Only an owner can do this.
problem-stale-form = The form is out of date, or cookies are off. Reload the page and try again.
problem-offline = The server is not responding. Check your connection and try again.
problem-unavailable = The database is not available right now. Try again shortly.
problem-too-large = That is too much data for this form.
problem-conflict = This cannot be done right now.
problem-invalid = A field has a value that cannot be used. Correct it and try again.
problem-purged = The content of this email is no longer kept, so it cannot be shown or sent again.
problem-no-recipient = Choose at least one recipient.
problem-period = The first day lies after the last.
problem-credentials = Wrong email or password.
problem-current-password = The current password is wrong.
problem-throttled = Too many attempts. Try again in 15 minutes.
problem-busy = Too many people are signing in at once. Try again in a moment.
problem-password-length = A password must have from 10 to 256 characters.
problem-link-gone = This link has been used or has expired. Sign in, or ask an owner for a new one.
problem-address = Enter an email address, such as name@example.com.
problem-simulator-address = The simulator’s addresses are never stop-listed.
problem-name = A name is one line of at most 100 characters.
problem-name-taken = There is already a project with this name.
problem-domain = Enter a domain name, such as example.com.
problem-domain-taken = The project has this domain already, or has too many.
problem-endpoint = Enter an http(s) URL with no password in it. A private address must first be allowed with SYNAPSEA_ALLOW_NETWORKS.
problem-file = Nothing was imported. Choose a list, a CSV file or a workbook, and name the column or the sheet if several hold addresses.
problem-events = Choose at least one event.
problem-headers-anew = Saved headers are not sent to another host. Enter their values again, or remove them.
problem-headers = Write each header as “Name: value” in ASCII, and leave out those that Synapsea sets itself.
problem-limits = This limit is out of range. Lower it, or leave it empty.
