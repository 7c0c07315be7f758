
## Routes

routes-hint = Как все письма уходят с сервера: напрямую или через релей.
routes-in-settings = Добавьте маршрут, чтобы отправлять через релей или иметь запасной путь.
route = Маршрут
add-route = Добавить маршрут
edit-route = Изменить
remove-route = Удалить маршрут
remove-route-hint = Его URL для событий перестанет работать, и поздние возвраты уже отправленных писем не будут прочитаны.
route-added = Маршрут добавлен
route-removed = Маршрут удалён
route-paused = Приостановлено
route-resumed = Возобновлено
route-name-hint = Латинские буквы, цифры, дефисы, точки и подчёркивания. Имя попадает в события, изменить его нельзя.
direct-delivery = Напрямую на серверы получателей
default-route-hint = Релей задают SYNAPSEA_RELAY_URL и соседние настройки.
relay-url = URL релея
relay-url-hint = Оставьте пустым, чтобы отправлять напрямую, например с других адресов.
relay-url-kept = Если не менять, сохранённый пароль останется. Пустое поле означает отправку напрямую.
relay-provider = Сервис отправки
by-the-host = Определить по URL
events-secret = Секрет событий
envelope-sender = Отправитель в конверте
envelope-sender-hint = return_path, from или один адрес.
delivered-on-accept = Считать письмо доставленным, как только релей его принял
relay-headers = Заголовки для релея
sources = Исходящие адреса
sources-hint = По одному в строке: локальный IP-адрес и имя, которым он представляется. Используются по очереди.
route-rate = Скорость
daily-limit = Лимит в сутки
max-connections = Соединений одновременно
sent-today = Отправлено сегодня (UTC)
last-event = Последнее событие
standing-unused = Не используется
standing-healthy = Работает
standing-failing = Есть ошибки
standing-silent = Нет отчётов
standing-spent = Лимит исчерпан
standing-paused = На паузе
relay = Релей
the-relay = Релей
the-route = Маршрут { $name }
route-is-unused = { $route } не указан ни в одном правиле
route-is-failing = { $route } не принимает наши письма
route-is-silent = { $route } принял письма и ничего о них не сообщил
route-is-spent = { $route } исчерпал суточный лимит
route-is-paused = { $route } на паузе
route-hint-unused = Укажите его в правиле как основной или запасной.
route-hint-failing = Письма ждут в очереди, если у них нет запасного пути. В стоп-лист из-за этого никто не попадёт.
route-hint-silent = Письма остаются «отправленными», событие email.delivered не приходит. Включите на релее отчёты о доставке или считайте принятое письмо доставленным (SYNAPSEA_RELAY_DELIVERED=on-accept).
route-hint-no-reports = Письма остаются «отправленными», событие email.delivered не приходит. Включите на релее отчёты о доставке или считайте принятое письмо доставленным («Управление» → «Изменить»).
route-hint-no-events = Письма остаются «отправленными», а несуществующие адреса не попадают в стоп-лист. Проверьте, что релей шлёт события на свой URL.
route-hint-spent = До полуночи по UTC письма ждут в очереди, если у них нет запасного пути.
route-hint-paused = Письма ждут в очереди, если у них нет запасного пути.
test-route = Проверить
test-route-hint = Мы проверим маршрут как для письма на этот домен: войдём на релей или соединимся с сервером самого домена. Письмо отправлено не будет.
route-test-passed = Проверка пройдена. Писем мы не отправляли
route-test-failed = Проверка не пройдена
problem-route-name = В имени маршрута может быть до 40 латинских букв, цифр, точек, дефисов и подчёркиваний.
problem-route-taken = Маршрут с таким именем уже есть, или маршрутов слишком много.
problem-relay-url = Запишите URL как smtp://user:password@host:587 или smtps://user:password@host:465.
problem-rate = Укажите скорость, например 14/s или 500/h.
problem-relay-headers = Запишите каждый заголовок латиницей в виде «X-Name: value». Заголовки, которые ставит сама Synapsea, указывать нельзя.
problem-sources = В каждой строке должны быть IP-адрес и имя хоста.
problem-route-in-use = Этот маршрут указан в правиле. Сначала удалите правило.

## A relay's events

relay-events = События от { $name }
events-url-hint = На этот URL приходят доставки, возвраты и жалобы. Держите его в секрете.
events-need-url = URL для событий пока нет. Задайте на сервере SYNAPSEA_PUBLIC_URL.
events-are-signed = Секрет событий задан, запросы без него отклоняются.
events-secret-setting = Секрет событий необязателен и задаётся в SYNAPSEA_RELAY_EVENTS_SECRET.
events-secret-field = Секрет событий необязателен и задаётся в меню «Управление» → «Изменить».
rotate-events-url = Сменить URL событий
rotate-events-url-hint = Старый URL проработает ещё 24 часа, так что новый можно вписать, не потеряв ни одного события.
events-url-leaked = Старый URL утёк: отключить его сразу
events-url-rotated = Вот новый URL. Впишите его в настройки релея
relay-reports = Отчёты
relay-reports-by-mail = Отчёты о доставке и возвраты приходят письмами на bounces.<ваш домен>, то есть на входящий порт этого сервера.
relay-reports-to-mailbox = Этому релею передаётся не наш обратный адрес, поэтому поздние возвраты уходят в ящик отправителя и здесь не читаются.
steps-ses =
    Подтвердите домен в SES и включите Easy DKIM.
    Создайте стандартную тему SNS и подпишите на неё этот URL по HTTPS, не включая raw delivery. Подписка подтвердится сама.
    Создайте configuration set, который публикует в тему доставки, задержки, возвраты, жалобы и отказы, но не открытия и клики.
    Сделайте его набором по умолчанию для домена или добавьте этому маршруту заголовок X-SES-CONFIGURATION-SET.
    Секрет событий — ARN темы.
steps-mailgun =
    В вебхуках домена добавьте этот URL для доставок, временных и постоянных ошибок и жалоб на спам.
    Секрет событий — ключ HTTP webhook signing key.
steps-sendgrid =
    Добавьте Event Webhook с этим URL для событий delivered, deferred, bounced, dropped и spam reports.
    Включите для него подпись. Секрет событий — ключ проверки (verification key).
steps-postmark =
    В потоке сообщений добавьте вебхук с этим URL для доставок, возвратов и жалоб на спам.
    Через API Postmark включите серверу EnableSmtpApiErrorHooks, иначе вы не узнаете о письмах, которые он отбросил.
    Секрет событий — логин и пароль вебхука (Basic) в виде user:password.
steps-brevo =
    Подтвердите домен в Brevo: он меняет письма и должен подписывать их сам.
    Добавьте транзакционный вебхук с этим URL для событий delivered, deferred, обоих bounce, blocked, invalid, error и spam.
    Секрет событий — bearer-токен вебхука или его логин и пароль в виде user:password.
steps-mailjet =
    В уведомлениях о событиях укажите этот URL для sent, bounce, blocked и spam.
    Чтобы задать секрет событий, впишите в этот URL перед хостом user:password@, а здесь укажите те же user:password.
steps-resend =
    Отключите в Resend отслеживание открытий и кликов для своего домена.
    Добавьте вебхук с этим URL для событий delivered, delayed, bounced, complained, failed и suppressed.
    Секрет событий — секрет подписи вебхука.
steps-postbox =
    Создайте поток Data Streams и конфигурацию Postbox, которая в него пишет, и привяжите её к своему адресу.
    Создайте функцию Cloud Functions из examples/postbox.py и передайте ей этот URL в SYNAPSEA_EVENTS_URL.
    Добавьте триггер для Data Streams, который вызывает функцию, и включите повторы.
    Секрет событий — любой текст. Тот же текст передайте функции в SYNAPSEA_EVENTS_SECRET.
steps-unisender =
    Настройте домен в Unisender Go: он меняет письма и должен подписывать их сам.
    Добавьте вебхук с этим URL для статусов delivered, soft_bounced, hard_bounced и spam и включите информацию о доставке.
    Секрет событий — API-ключ.

## Rules

rules = Правила
rules-hint = Решает первое правило, подходящее получателю. Остальные письма идут маршрутом «default».
add-rule = Добавить правило
add-rule-hint = Письма, отвечающие всем условиям, пойдут первым работающим маршрутом из выбранных.
no-rules = Правил пока нет
no-rules-hint = Все письма идут маршрутом «default». Добавьте правило, чтобы использовать остальные.
rule-mail = Письма
rule-routes = Маршруты по порядку
all-mail = Все письма
any-project = Любой проект
rule-from-domain = Домен отправителя
rule-to-domain = Домен получателя
rule-to-provider = Почтовый сервис получателя
rule-to-provider-hint = Любой его домен: gmail.com охватывает и домены, чью почту обслуживает Google.
rule-list-true = Рассылки
rule-list-false = Кроме рассылок
nth-route = Маршрут { $number }
reroute-blocked = Пробовать следующий маршрут и тогда, когда наш IP-адрес в чёрном списке
reroutes-blocked = и при блокировке по списку
raise-rule = Выше
remove-rule-question = Удалить правило? Его письма, в том числе из очереди, пойдут по остальным правилам.
problem-rules-changed = Правила успели измениться. Обновите страницу.

## In a timeline

detour-failed = Маршрут { $name } дал сбой, письмо пошло следующим
detour-blocked = Маршрут { $name } в чёрном списке, письмо пошло следующим
detour-resting = Маршрут { $name } пропущен из-за ошибок
detour-daily_limit = Маршрут { $name } пропущен: исчерпан суточный лимит
detour-paused = Маршрут { $name } пропущен: он на паузе
