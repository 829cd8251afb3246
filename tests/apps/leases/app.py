from aws_cdk import App, CfnOutput, Stack
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_ssm as ssm
from pools import batch, functions, pools, set_workers

from amends import Workflows

app = App()
stack = Stack(app, "Leases")
workflows = Workflows(stack, "Workflows", workflows=[pools, batch], console=False)

workers = ssm.StringParameter(stack, "Workers", string_value="2")
workflows.function_for(set_workers).add_environment("WORKERS", workers.parameter_name)
workers.grant_read(workflows.function_for(set_workers))
workers.grant_write(workflows.function_for(set_workers))
CfnOutput(stack, "WorkersName", value=workers.parameter_name)

for target in functions:
    code = lambda_.Code.from_inline("def handler(event, context): pass")
    function = lambda_.Function(
        stack, target.name, runtime=lambda_.Runtime.PYTHON_3_13, handler="index.handler", code=code
    )
    workflows.bind(target, function)
    CfnOutput(stack, f"{target.name.title()}Function", value=function.function_name)

app.synth()
