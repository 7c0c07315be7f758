### Много проектов: их ограничения, список и журнал изменений.

## Controls

controls = Пауза и лимиты
project-status-active = Работает
project-status-paused = На паузе
project-paused = Отправка приостановлена
project-resumed = Отправка возобновлена
paused-by-manual = Владелец приостановил отправку
paused-by-bounce_rate = Отправка приостановлена: слишком много возвратов
paused-by-complaint_rate = Отправка приостановлена: слишком много жалоб
project-paused-hint = Письма принимаются и ждут, пока владелец не возобновит отправку. Вебхуки продолжают работать.
on-hold = Сервер работает в режиме удержания
on-hold-hint = Он запущен с --hold, поэтому письма и вебхуки не уходят. Всё накопленное уйдёт после запуска без этого флага.
daily-limit-reached = Суточный лимит исчерпан
daily-limit-reached-hint = Новые письма не принимаются до полуночи по UTC.
only-allowed-get-mail = Письма получают только разрешённые адресаты
only-allowed = Отправлять только разрешённым получателям
only-allowed-hint = Письма остальным уходят в симулятор, и он сообщает о доставке.
allowed-recipients = Разрешённые адреса и @домены
recipients-a-day = Получателей в сутки
recipients-a-day-hint = Сверх этого письма не принимаются до полуночи по UTC.
accepted-today = Сегодня: { $count }.
pause-above = Приостанавливать при превышении
bounces-percent = Возвраты, %
complaints-percent = Жалобы, %
pause-after = Начиная с числа получателей
pause-above-hint = За последние 24 часа, без симулятора и писем, принятых до возобновления.
may-send-essential = Может отправлять важные письма
may-send-essential-hint = Такие письма доходят и до тех, кто раньше жаловался.
purge = Отменить неотправленное
purge-hint = Все письма, которые стоят в очереди, запланированы или ждут повтора, будут отменены.
project-purged =
    { $count ->
        [one] Отменена отправка { $count } получателю
        [few] Отменена отправка { $count } получателям
       *[many] Отменена отправка { $count } получателям
    }
delete-project = Удалить проект
delete-project-hint = Вместе с проектом навсегда удаляются его ключи, домены, письма, события и стоп-лист. Неотправленные письма не уйдут.
type-the-name = Для подтверждения введите «{ $name }»
project-deleted = Проект «{ $name }» удалён

## All projects

all-projects = Все проекты
all-projects-hint = Сначала — проекты с худшей долей возвратов и жалоб. Письма в симулятор не учитываются.
no-such-projects-hint = Проектов с таким названием нет.
projects-left-out =
    { $count ->
        [one] Не показан ещё { $count } проект. Найдите его по названию.
        [few] Не показаны ещё { $count } проекта. Найдите их по названию.
       *[many] Не показаны ещё { $count } проектов. Найдите их по названию.
    }
for-all-projects = Получает события всех проектов
for-all-projects-hint = Его видят только владельцы.

## The audit log

audit-log = Журнал изменений
audit-log-hint = Кто и когда менял настройки и доступ.
change = Изменение
who = Кто
change-project_created = Создан проект
change-project_updated = Изменены настройки
change-project_paused = Отправка приостановлена
change-project_resumed = Отправка возобновлена
change-project_purged = Отменены неотправленные письма
change-project_deleted = Удалён проект
change-key_created = Создан ключ
change-key_revoked = Отозван ключ
change-domain_created = Добавлен домен
change-domain_updated = Изменён домен
change-domain_deleted = Удалён домен
change-webhook_created = Добавлен эндпоинт
change-webhook_updated = Изменён эндпоинт
change-webhook_deleted = Удалён эндпоинт
change-route_created = Добавлен маршрут
change-route_updated = Изменён маршрут
change-route_deleted = Удалён маршрут
change-routing_updated = Изменены правила маршрутизации
change-invitation_created = Создано приглашение
change-invitation_revoked = Отозвано приглашение
change-member_joined = Принято приглашение
change-member_updated = Изменена учётная запись
change-member_removed = Удалён участник
change-suppression_removed = Адрес убран из стоп-листа
change-suppressions_removed = Адреса массово убраны из стоп-листа
change-template_created = Создан шаблон
change-template_updated = Изменён шаблон
change-template_published = Опубликован шаблон
change-template_deleted = Удалён шаблон

## Settings and forms

alerts-need-a-domain = Пока нет подтверждённого домена, отправить оповещение не с чего.
invitee = Для кого
invitee-hint = Только чтобы различать приглашения. Письмо не отправляется.
owner-invitation-created = Приглашение готово. Оно даёт права владельца во всех проектах
join-as-owner = Станьте владельцем
show-password = Показать пароль
page-is-stale = Страница больше не обновляется.
problem-under-way = Эта форма ещё выполняется. Чуть позже обновите страницу, чтобы увидеть результат.
