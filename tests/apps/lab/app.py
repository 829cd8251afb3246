from aws_cdk import App, CfnOutput, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_sqs as sqs
from lab_sagas import SAGAS

from amends import Workflows

app = App()
stack = Stack(app, "Lab")
workflows = Workflows(stack, "Workflows", workflows=SAGAS, console=False)
calls = dynamodb.Table(
    stack,
    "Calls",
    partition_key=dynamodb.Attribute(name="run", type=dynamodb.AttributeType.STRING),
    sort_key=dynamodb.Attribute(name="at", type=dynamodb.AttributeType.NUMBER),
    billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
)
for machines in workflows.machines.values():
    for function in machines.functions.values():
        function.add_environment("CALLS", calls.table_name)
        calls.grant_read_write_data(function)
queue = sqs.Queue(stack, "Events")
events.Rule(stack, "Listen", event_pattern=events.EventPattern(source=["amends"]), targets=[targets.SqsQueue(queue)])
CfnOutput(stack, "CallsTable", value=calls.table_name)
CfnOutput(stack, "EventsQueue", value=queue.queue_url)
app.synth()
