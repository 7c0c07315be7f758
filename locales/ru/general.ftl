### The dashboard in Russian. Counts take the forms `one` (1, 21), `few` (2, 23) and `many` (5, 11).

## Everywhere

sections = Разделы
section-overview = Обзор
section-emails = Письма
section-reports = Отчёты
section-webhooks = Вебхуки
section-domains = Домены
section-stop-list = Стоп-лист
section-routes = Маршруты
section-keys = API-ключи
section-settings = Настройки
skip-to-content = К содержимому
dev-mode-hint = Режим разработки: письма никуда не уходят и собираются здесь.
language = Язык
theme = Тема
theme-system = Как в системе
theme-light = Светлая
theme-dark = Тёмная
add = Добавить
apply = Применить
cancel = Отмена
close = Закрыть
copy = Скопировать
create = Создать
find = Найти
more = Ещё
remove = Удалить
revoke = Отозвать
save = Сохранить
saved = Сохранено
send = Отправить
added = Добавлен
created = Создано
name = Название
status = Статус
any-status = Любой статус
time = Время
since = С
until = По
pages = Страницы
newer = Новее
older = Старее
lapses = Действует до
nothing-found = Ничего не найдено
clear-filters = Сбросить фильтры
milliseconds = { $count } мс
seconds = { $count } с
minutes = { $count } мин
hours = { $count } ч
kilobytes = { $count } КБ

## Signing in and the account

welcome = Добро пожаловать в Synapsea
first-run-hint = Создайте аккаунт владельца. Коллег можно будет пригласить позже.
create-account = Создать аккаунт
join-title = Приглашение в проект «{ $project }»
join-hint = Придумайте пароль. Если аккаунт здесь уже есть, введите его адрес и пароль.
join = Присоединиться
console-link-title = Откройте ссылку из консоли
console-link-hint = Аккаунтов пока нет. При запуске Synapsea выводит ссылку для первого входа. Если она потерялась, перезапустите сервер.
dev-link-hint = В режиме разработки можно войти без пароля — по ссылке из консоли.
sign-in-title = Вход
sign-in = Войти
sign-out = Выйти
email-address = Почта
password = Пароль
password-hint = Не короче 10 символов.
lost-password = Забыли пароль?
lost-password-hint = Выполните эту команду на сервере, с его настройками (при установке из пакета — через sudo synapsea-admin). Она выдаст новый.
account = Аккаунт
appearance = Язык и тема
appearance-hint = Запоминаются в этом браузере. Время показано в его часовом поясе.
change-password = Смена пароля
change-password-hint = На остальных устройствах придётся войти заново.
current-password = Текущий пароль
new-password = Новый пароль
password-changed = Пароль изменён

## API keys

keys-hint = Подходят для HTTP API и как пароль для SMTP.
key = Ключ
create-key = Создать ключ
key-name-example = Боевой бэкенд
access = Доступ
permission-full = Полный доступ
permission-send_only = Только отправка
permission-admin = Администратор
permission-hint-admin = Управляет маршрутами и работает в любом указанном проекте. Принадлежит всей установке.
permission-hint-full = Отправка и чтение писем, управление доменами, вебхуками и стоп-листом.
permission-hint-send_only = Может отправлять письма, но ничего не читает и не меняет.
no-keys = Ключей пока нет
no-keys-hint = Создайте ключ, чтобы приложение могло отправлять письма.
key-created = Ключ создан. Сохраните его
key-hint = Он показывается только один раз: у нас хранится лишь его хеш.
try-key = Попробуйте
revoke-key-question = Отозвать ключ «{ $name }»? Приложения, которые им пользуются, сразу потеряют доступ.
key-revoked = Ключ отозван

## Projects and members

project = Проект
projects = Проекты
new-project = Новый проект
new-project-hint = У каждого проекта свои ключи, домены, вебхуки, письма и стоп-лист.
alert-email = Адрес для оповещений
alert-email-hint = Сюда придёт письмо, если у эндпоинта закончатся попытки.
members = Участники
role = Роль
role-member = Участник
role-owner = Владелец
role-hint-member = Работает в этом проекте и не видит остальных.
role-hint-owner = Видит все проекты, создаёт новые, приглашает и удаляет участников.
you = это вы
invite = Пригласить
invite-title = Приглашение по ссылке
create-link = Создать ссылку
invitation-created = Приглашение готово
invitation-hint = Отправьте ссылку коллеге. Она одноразовая, действует 7 дней и больше показана не будет.
open-invitation = Приглашение
invitation-revoked = Приглашение отозвано
remove-question-member = Удалить { $email } из этого проекта?
remove-question-owner = Удалить владельца { $email }? Доступ пропадёт ко всем проектам.
member-removed = Участник удалён

## Refusals

problem-title = Не получилось
to-dashboard = На главную
problem-not-found = Такой страницы нет или у вас нет к ней доступа. Письма и запросы к тому же удаляются по истечении срока хранения.
problem-signed-out = Войдите, чтобы продолжить.
problem-owners-only = Это может сделать только владелец.
problem-stale-form = Форма устарела или отключены cookie. Обновите страницу и попробуйте снова.
problem-offline = Сервер не отвечает. Проверьте соединение и попробуйте снова.
problem-unavailable = База данных сейчас недоступна. Попробуйте чуть позже.
problem-too-large = Для этой формы слишком много данных.
problem-conflict = Сейчас это сделать нельзя.
problem-invalid = В одном из полей недопустимое значение. Исправьте его и попробуйте снова.
problem-purged = Содержимое письма уже удалено: его нельзя ни показать, ни отправить снова.
problem-no-recipient = Выберите хотя бы одного получателя.
problem-period = Начало периода позже его конца.
problem-credentials = Неверная почта или пароль.
problem-current-password = Текущий пароль введён неверно.
problem-throttled = Слишком много попыток. Попробуйте через 15 минут.
problem-busy = Слишком много входов одновременно. Попробуйте через несколько секунд.
problem-password-length = В пароле должно быть от 10 до 256 символов.
problem-link-gone = Ссылка уже использована или устарела. Войдите или попросите у владельца новую.
problem-address = Введите адрес почты, например name@example.com.
problem-simulator-address = Адреса симулятора в стоп-лист не попадают.
problem-name = Название — это одна строка не длиннее 100 символов.
problem-name-taken = Проект с таким названием уже есть.
problem-domain = Введите имя домена, например example.com.
problem-domain-taken = Этот домен уже добавлен или в проекте слишком много доменов.
problem-endpoint = Введите http(s)-адрес без пароля. Адрес во внутренней сети нужно сначала разрешить в SYNAPSEA_ALLOW_NETWORKS.
problem-file = Ничего не импортировано. Выберите список, CSV-файл или книгу Excel и укажите столбец или лист, если адреса есть в нескольких.
problem-events = Выберите хотя бы одно событие.
problem-headers-anew = Сохранённые заголовки не отправляются на другой хост. Введите их значения заново или удалите их.
problem-headers = Запишите каждый заголовок латиницей в виде «Name: value». Заголовки, которые ставит сама Synapsea, указывать нельзя.
problem-limits = Ограничение вне допустимых пределов. Уменьшите его или оставьте поле пустым.
